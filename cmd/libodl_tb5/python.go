package main

import _ "odl/python/front"

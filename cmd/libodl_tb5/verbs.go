package main

import _ "odl/verbs"

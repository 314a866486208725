package main

import _ "odl/verbs/cm/rdmacm"

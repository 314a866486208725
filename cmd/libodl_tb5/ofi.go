package main

import _ "odl/prov_ofi"

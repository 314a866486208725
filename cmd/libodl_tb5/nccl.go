package main

import _ "odl/cmd/nccl-net/transport"

# shellcheck shell=bash
# Stock Open MPI passes the data-checked suites through a loopback device.
# timeout: 600
load_odl loopback=1
wait_up 1

ODL_LINK=tb mpicheck "0 0 0 0" -m 64k -n 10 p2p coll rma
echo "the module received $(total rx_bytes) bytes"
at_least $((checked / 2)) counter 0 rx_bytes

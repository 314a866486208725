# shellcheck shell=bash
# Checked bytes move between grants by each way: pulled, pushed and inline, aligned or not, and over two hops.
# short
start_cables cables=a-b,b-c
a=$(devices a) b=$(device_to b a) c=$(devices c)
device_has "$b" direct_ring 1 || fail "the cable has no direct ring"
build/test/portcheck grants "$a" "$b"
build/test/portcheck grants-far "$a" "$c"
(($(total rx_errors) + $(total rx_lost) + $(total rx_broken_runs) + $(total transit_dropped) == 0)) || fail "frames were lost"
build/test/portcheck grants-wrong-host "$a" "$c"

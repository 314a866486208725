# shellcheck shell=bash
# Replaces the module, between rounds: with the last release's if the argument is true, and else with this tree's.
rmmod odl_tb5
if $1; then
	insmod "$CABLECOST_RELEASE/build/module/odl_tb5.ko" host_per_controller=1
else
	load_odl host_per_controller=1
fi
wait_up 2

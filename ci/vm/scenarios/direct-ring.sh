# shellcheck shell=bash
# The direct ring is taken by default only where ring pairs abound, and transfers take the best way that is left.
start_fakegpu

# gives RAILS DIRECT_RING RINGS TBSIM_PARAMETERS [PARAMETER...]: RINGS counts host a's, two for each pair.
gives() {
	echo "$4 ${*:5}"
	# shellcheck disable=SC2086
	load_tbsim $4
	load_odl host_per_controller=1 "${@:5}"
	wait_up 2
	for device in 0 1; do
		{ device_has $device rails "$1" && device_has $device direct_ring "$2"; } ||
			fail "there should be $1 rails and $2 direct rings"
	done
	(($(host_counter a rings) == $3)) || fail "host a has $(host_counter a rings) rings"
	build/test/portcheck dmabuf 0 1
	(($2)) || [[ $4 != ring_pairs=2 ]] || build/test/portcheck grants 0 1
	rmmod odl_tb5 tbsim
}

gives 2 1 6 ring_pairs=11
gives 2 0 4 ring_pairs=11 direct_ring=0
gives 2 1 6 ring_pairs=11 direct_ring=1
gives 1 0 2 ring_pairs=2
gives 2 0 4 ring_pairs=2 spare_ring=0
gives 1 0 2 ring_pairs=2 direct_ring=0
gives 1 1 4 ring_pairs=2 direct_ring=1
gives 1 0 2 ring_pairs=1 direct_ring=1
gives 1 0 2 firmware=1
gives 1 0 2 firmware=1 direct_ring=0
gives 1 0 2 firmware=1 direct_ring=1
gives 2 0 4 max_tunnels=2
# Its tunnel is accepted, and carries nothing.
gives 2 0 4 dead_hopid=10

echo "host a has pairs for two direct rings, and still two rails for a third cable"
load_tbsim cables=a-b,a-c,a-d
load_odl host_per_controller=1
wait_up 6
(($(host_counter a rings) == 16)) || fail "host a has $(host_counter a rings) rings"
for host in b c d; do device_has "$(devices $host)" rails 2 || fail "$host has lost a rail"; done

# shellcheck shell=bash
# Between an Intel controller and an AMD one there is a direct ring only if it is asked for. A dma-buf does not
# stay attached to a controller that goes.
# guests: a+b
lay_cables b.style=amd
start_fakegpu

# gives RAILS DIRECT_RING [PARAMETER...]
gives() {
	start_odl "${@:3}"
	wait_all_up
	a=$(devices a) b=$(devices b)
	{ device_has "$a" rails "$1" && device_has "$a" direct_ring "$2"; } || fail "there should be $1 rails and $2 direct rings"
	for host in a b; do
		eventually has_paths $host $((2 * ($1 + $2)))
		(($(host_counter $host rings) == 2 * ($1 + $2))) || fail "$host runs $(host_counter $host rings) rings"
	done
	build/test/portcheck dmabuf "$a" "$b"
	build/test/portcheck dmabuf "$b" "$a"
}

gives 1 0
rmmod odl_tb5
gives 1 0 direct_ring=0
rmmod odl_tb5
gives 1 1 direct_ring=1
build/test/portcheck grants "$a" "$b"

coproc build/test/portcheck dmabuf-unbound "$a" "$b"
read -r _ <&"${COPROC[0]}"
unbind_controller a
echo >&"${COPROC[1]}"
wait $!

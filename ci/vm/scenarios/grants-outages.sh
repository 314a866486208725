# shellcheck shell=bash
# The cable or the module goes under DMA. A revoke still returns, and nothing lands when the cable is back.
# guests: a+b
start_cables
a=$(devices a) b=$(devices b)

says() {
	local line
	read -r line <&"$client" || true
	[[ $line == "$1" ]] || fail "the client did not say '$1'"
}

# outage DOWN UP
outage() {
	echo "$1, after $SECONDS s"
	exec {client}< <(exec build/test/portcheck grants-outage "$a" "$b")
	local pid=$!
	says flowing
	$1
	kill -USR1 $pid
	says revoked
	$2
	says "ok: grants-outage"
	exec {client}<&-
	wait_up 2
	device_has "$b" direct_ring 1 || fail "the direct ring is gone after: $1"
}

rebind_service() {
	local driver=/sys/bus/thunderbolt/drivers/odl_tb5 service
	service=$(readlink "$CLASS/odl_tb5_$1/service")
	echo "${service##*/}" >$driver/unbind
	echo "${service##*/}" >$driver/bind
}

pace_frames 1000
outage unplug plug
outage cut_cable mend_cable
outage "knob loss_ppm 1000000" "knob loss_ppm 0"
outage "rebind_service $a" true
outage "rebind_service $b" true

echo "the module is unloaded while the controller holds a dead process's pages"
pace_frames 30000
build/test/portcheck grants-leave "$a" "$b"
rmmod odl_tb5
read -r _ pinned < <(grep nr_foll_pin_acquired /proc/vmstat)
grep -qx "nr_foll_pin_released $pinned" /proc/vmstat || fail "pages are still pinned"

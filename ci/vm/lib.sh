# shellcheck shell=bash
# What a scenario can call. Hosts are the letters a to p, cables are numbered from 0 in the order of
# cables=, and a device is the N of /dev/odl_tb5_N.
set -Eeuo pipefail
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

CLASS=/sys/class/odl_tb5
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# Under emulation, probing for hardware that is not there takes longer than an MPI job.
export HWLOC_COMPONENTS=-linuxio,-pci,-opencl,-gl HWLOC_PLUGINS_PATH=/nonexistent

# A failure is seen even where standard error has been silenced.
exec {console}>&2
fail() {
	echo "$*" >&"$console"
	exit 1
}

skip() {
	echo "SKIPPED: $*" >&2
	exit 77
}

# prepared PATH prints the place of something that prepare-stock.sh or prepare-release.sh builds.
prepared() {
	[[ -e $REPO/build/vm/stock/$1 ]] || skip "build/vm/stock/$1 is missing; make test-vm-stock builds it"
	echo "$REPO/build/vm/stock/$1"
}

# eventually COMMAND... retries for up to ODL_VM_PATIENCE minutes.
eventually() {
	local deadline=$((SECONDS + 60 * ODL_VM_PATIENCE))
	until "$@"; do
		((SECONDS < deadline)) || fail "never became true: $*"
		pause 0.1
	done
}

# load_stock MODULE loads one of the kernel's own modules and what it needs, except the real thunderbolt.ko.
load_stock() {
	local verb file module
	while read -r verb file; do
		module=${file##*/}
		module=${module%%.ko*}
		[[ $verb != insmod || $module == thunderbolt || -d /sys/module/${module//-/_} ]] || insmod "$file"
	done < <(modprobe -d "$KERNEL_DIR" --show-depends "$1")
}

# set_faults PPM loses, repeats and damages that many frames in a million, each.
set_faults() {
	local fault
	for fault in loss dup crc; do knob ${fault}_ppm "$1"; done
}

# start_fakegpu loads the stand-in for a GPU, in this guest. module/test/fakegpu.h is its interface.
start_fakegpu() { insmod "$REPO/build/vm/$KERNEL/module/test/fakegpu/odl_fakegpu.ko"; }

# links_up COUNT is true when exactly that many devices are up. A cable has two.
links_up() {
	local file state count=0
	for file in "$CLASS"/*/state; do
		read -r state 2>/dev/null <"$file" && [[ $state == up ]] && count=$((count + 1))
	done
	((count == $1))
}

wait_up() { eventually links_up "$1"; }

# devices HOST prints the host's devices, as ODL_DEVICES takes them.
devices() {
	local device list=
	for device in "$CLASS"/odl_tb5_*; do
		host_has_uuid "$1" "$(<"$device/uuid")" && list+=,${device##*_}
	done
	[[ $list ]] || fail "host $1 has no device"
	echo "${list#,}"
}

# device_to HOST NEIGHBOUR prints the first of the host's devices that leads there.
device_to() {
	local list device
	list=$(devices "$1")
	for device in ${list//,/ }; do
		! device_has "$device" peer_name "$2" || { echo "$device" && return; }
	done
	fail "host $1 has no cable to $2"
}

# on HOST COMMAND... runs a program or a function on a host, be it a pretend one or another guest.
# A pretend host also gets those of LATER_DEVICES that turn out to be its own.
on() {
	if ! is_here "$1"; then
		in_guest_of "$1" on "$@"
	elif [[ ${GUEST:-} =~ ^($1[0-9]?\+?)+$ ]]; then
		"${@:2}"
	else
		local list
		list=$(devices "$1")
		ODL_DEVICES=$list${LATER_DEVICES:+,$LATER_DEVICES} "${@:2}"
	fi
}

# counter DEVICE NAME prints one of the module's counters.
counter() { echo "$(<"$CLASS/odl_tb5_$1/statistics/$2")"; }

# device_has DEVICE FILE VALUE is true when one of the module's sysfs files reads so.
device_has() { [[ -e $CLASS/odl_tb5_$1/$2 && $(<"$CLASS/odl_tb5_$1/$2") == "$3" ]]; }

# reports DEVICE STATE REASON waits until the device does.
reports() { eventually in_state "$@"; }
in_state() { device_has "$1" state "$2" && device_has "$1" reason "$3"; }

# at_least MINIMUM COMMAND... fails unless the command prints a number that large.
at_least() {
	local value
	value=$("${@:2}")
	((value >= $1)) || fail "${*:2} is $value, and should be at least $1"
}

# listens_on_tcp PORT is true when a socket does. rdma-core 44's programs listen on IPv4, and 65's on IPv6.
listens_on_tcp() { grep -qE ":$(printf %04X "$1") 0+:0000 0A" /proc/net/tcp /proc/net/tcp6; }

# start_ip moves each end of thunderbolt-net's one cable into a namespace named after its host, and waits
# until a, 192.0.2.1, reaches b, 192.0.2.2.
start_ip() {
	load_stock thunderbolt_net
	local host n=1 link
	for host in a b; do
		eventually interface_of $host >"$SCRATCH/link"
		link=$(<"$SCRATCH/link")
		[[ -e /run/netns/$host ]] || ip netns add $host
		ip link set "${link##*/}" netns $host name tb
		printf '%s\n' "address add 192.0.2.$n/24 dev tb" "link set tb up" | ip -n $host -batch -
		n=2
	done
	eventually ping_b -c 1 -W 1 >/dev/null 2>&1
}

# ping_b PING_OPTION... pings b from a.
ping_b() { nsenter --net=/run/netns/a busybox ping -q "$@" 192.0.2.2; }

# shellcheck source=ci/vm/rig.sh
source "$REPO/ci/vm/rig.sh"
if [[ ${GUEST:-} ]]; then
	# shellcheck source=ci/vm/lib-stock.sh
	source "$REPO/ci/vm/lib-stock.sh"
else
	# shellcheck source=ci/vm/lib-tbsim.sh
	source "$REPO/ci/vm/lib-tbsim.sh"
fi
# shellcheck source=ci/vm/jobs.sh
source "$REPO/ci/vm/jobs.sh"
# shellcheck source=ci/vm/routing.sh
source "$REPO/ci/vm/routing.sh"
# shellcheck source=ci/vm/odl0.sh
source "$REPO/ci/vm/odl0.sh"
# shellcheck source=ci/vm/copies.sh
source "$REPO/ci/vm/copies.sh"

# shellcheck shell=bash
# What a scenario can call. Hosts are the letters a to d, cables are numbered from 0 in the order of
# tbsim's cables=, and a device is the N of /dev/odl_tb5_N.
set -Eeuo pipefail
trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR

TBSIM=/sys/kernel/debug/tbsim
CLASS=/sys/class/odl_tb5
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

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

# pause SECONDS is sleep without the cost of starting a program under emulation.
exec {never}<> <(:)
pause() { read -rt "$1" -u "$never" || true; }

# eventually COMMAND... retries for up to a minute.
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

# load_tbsim [PARAMETER...]
load_tbsim() { insmod "$REPO/build/vm/$KERNEL/module/tbsim/tbsim.ko" "$@"; }

# load_odl [PARAMETER...] needs tbsim for its symbols even with loopback=, so it loads one with no cable if need be.
load_odl() {
	[[ -d /sys/module/tbsim ]] || load_tbsim cables=
	[[ -d /sys/module/ib_uverbs ]] || load_stock ib_uverbs
	insmod "$REPO/build/vm/$KERNEL/module/odl_tb5.ko" "$@"
}

# links_up COUNT is true when exactly that many devices are up. A cable has two.
links_up() {
	local file state count=0
	for file in "$CLASS"/*/state; do
		read -r state 2>/dev/null <"$file" && [[ $state == up ]] && count=$((count + 1))
	done
	((count == $1))
}

wait_up() { eventually links_up "$1"; }

# start_cables [TBSIM_PARAMETER...] loads both modules, each controller a host of its own, and waits for every link.
start_cables() {
	load_tbsim "$@"
	load_odl host_per_controller=1
	local cables=("$TBSIM"/cable*)
	wait_up $((2 * ${#cables[@]}))
}

# devices HOST prints the host's devices, as ODL_DEVICES takes them.
devices() {
	local device list=
	for device in "$CLASS"/odl_tb5_*; do
		[[ $(<"$device/uuid") == 74627369-*$1 ]] && list+=,${device##*_}
	done
	[[ $list ]] || fail "host $1 has no device"
	echo "${list#,}"
}

# on HOST COMMAND... runs a program on a pretend host.
on() {
	local list
	list=$(devices "$1")
	ODL_DEVICES=$list "${@:2}"
}

# counter DEVICE NAME prints one of the module's counters.
counter() { echo "$(<"$CLASS/odl_tb5_$1/statistics/$2")"; }

# device_has DEVICE FILE VALUE is true when one of the module's sysfs files reads so.
device_has() { [[ -e $CLASS/odl_tb5_$1/$2 && $(<"$CLASS/odl_tb5_$1/$2") == "$3" ]]; }

# reports DEVICE STATE REASON waits until the device does.
reports() { eventually in_state "$@"; }
in_state() { device_has "$1" state "$2" && device_has "$1" reason "$3"; }

# cable_counter CABLE NAME prints one of tbsim's.
cable_counter() { echo "$(<"$TBSIM/cable$1/$2")"; }

# at_least MINIMUM COMMAND... fails unless the command prints a number that large.
at_least() {
	local value
	value=$("${@:2}")
	((value >= $1)) || fail "${*:2} is $value, and should be at least $1"
}

# knob NAME VALUE changes a parameter of tbsim while it runs.
knob() { echo "$2" >"/sys/module/tbsim/parameters/$1"; }

unplug() { echo 0 >"$TBSIM/cable${1:-0}/plugged"; }
plug() { echo 1 >"$TBSIM/cable${1:-0}/plugged"; }
suspend_host() { echo 0 >"$TBSIM/$1/awake"; }
resume_host() { echo 1 >"$TBSIM/$1/awake"; }

# rmmod_on HOST and insmod_on HOST do to one host what unloading and loading its service drivers would.
rmmod_on() { echo 0 >"$TBSIM/$1/drivers"; }
insmod_on() { echo 1 >"$TBSIM/$1/drivers"; }

# start_ip moves each end of thunderbolt-net's one cable into a namespace named after its host, and waits
# until a, 192.0.2.1, reaches b, 192.0.2.2.
start_ip() {
	load_stock thunderbolt_net
	local host n=1 link
	for host in a b; do
		eventually compgen -G "/sys/devices/tbsim-$host/*/*/*/net/*" >"$SCRATCH/link"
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

# shellcheck source=ci/vm/jobs.sh
source "$REPO/ci/vm/jobs.sh"

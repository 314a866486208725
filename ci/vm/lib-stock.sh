# shellcheck shell=bash
# The part of lib.sh that works the stock thunderbolt.ko and the emulated controllers. lib-tbsim.sh is its twin.
# GUESTS is the scenario's "# guests:" line, and GUEST this one of them. A host is the controllers that begin with its letter.

# shellcheck source=ci/vm/remote.sh
source "$REPO/ci/vm/remote.sh"
# shellcheck source=ci/vm/cluster.sh
source "$REPO/ci/vm/cluster.sh"
# shellcheck source=ci/vm/systemd.sh
source "$REPO/ci/vm/systemd.sh"
# shellcheck source=ci/vm/manual.sh
source "$REPO/ci/vm/manual.sh"

PCI_DRIVER=/sys/bus/pci/drivers/thunderbolt

# slot_of CONTROLLER prints its PCI address. The emulator fills the slots from 0x10.
slot_of() {
	local controller slot=10
	for controller in ${GUEST//+/ }; do
		[[ $controller != "$1" ]] || break
		slot=$((slot + 1))
	done
	echo "0000:00:$slot.0"
}

# keep_awake stops runtime suspend, since the emulated controller cannot wake its guest for a plug.
keep_awake() {
	local controller
	for controller in ${GUEST//+/ }; do echo on >"/sys/bus/pci/devices/$(slot_of "$controller")/power/control"; done
}

# load_thunderbolt loads the stock driver in this guest. The controllers are enumerated anew, in case their style has changed.
load_thunderbolt() {
	local controller
	[[ ! -d /sys/module/thunderbolt ]] || return 0
	for controller in ${GUEST//+/ }; do echo 1 >"/sys/bus/pci/devices/$(slot_of "$controller")/remove"; done
	echo 1 >/sys/bus/pci/rescan
	modprobe -d "$KERNEL_DIR" thunderbolt
	keep_awake
}

# load_odl [PARAMETER...] loads this guest's module, or the one in ODL_MODULE.
load_odl() {
	load_thunderbolt
	[[ -d /sys/module/ib_uverbs ]] || load_stock ib_uverbs
	insmod "${ODL_MODULE:-$REPO/build/vm/$KERNEL/module/odl_tb5.ko}" "$@"
}

# lay_cables [cables=LIST] [SETTING...] sets the emulator up, loads the stock driver in every guest, and plugs the cables in.
lay_cables() {
	local word settings=()
	CABLES=a-b
	for word; do
		if [[ $word == cables=* ]]; then CABLES=${word#*=}; else settings+=("$word"); fi
	done
	rig set "${settings[@]}"
	everywhere load_thunderbolt
	rig cables "$CABLES"
}

# start_odl [PARAMETER...] loads the module in this guest. Pretend hosts, which share a guest, get an id each.
# shellcheck disable=SC2120
start_odl() {
	if [[ $GUEST =~ ^(${GUEST:0:1}[0-9]?\+?)+$ ]]; then load_odl "$@"; else load_odl host_per_controller=1 "$@"; fi
}

# ends_here prints how many ends of cables this guest has.
ends_here() {
	local end count=0
	for end in ${CABLES//[-,]/ }; do
		[[ +$GUEST+ != *+$end+* ]] || count=$((count + 1))
	done
	echo $count
}

wait_up_here() { wait_up "$(ends_here)"; }

# wait_all_up waits until both ends of every cable are up.
wait_all_up() { everywhere wait_up_here; }

# start_cables [cables=LIST] [SETTING...] loads both modules in every guest, and waits for every link.
start_cables() {
	lay_cables "$@"
	everywhere start_odl
	wait_all_up
}

# host_has_uuid HOST UUID: the emulator's begin with "rig" and the controller's name.
host_has_uuid() {
	local letter
	printf -v letter %x "'$1"
	[[ $2 == 726967$letter-* ]]
}

# interface_of CONTROLLER prints the directory of its thunderbolt-net interface, and fails if there is none yet.
interface_of() { compgen -G "/sys/bus/pci/devices/$(slot_of "$1")/domain*/*/*/*/net/*"; }

cable_counter() { rig counters "cable$1" "$2"; }
host_counter() { rig counters "$1" "$2"; }

# has_paths CONTROLLER COUNT is true when that many entries of its router's path tables are enabled. A ring pair needs two.
has_paths() { (($(host_counter "$1" paths) == $2)); }

# knob [CONTROLLER.]NAME VALUE changes a setting of the emulator.
knob() { rig set "$1=$2"; }

unplug() { rig unplug "${1:-0}"; }
plug() { rig plug "${1:-0}"; }

# cut_cable [CABLE] kills a link and tells nobody. mend_cable [CABLE] undoes that, as plug does.
cut_cable() { rig cut "${1:-0}"; }
mend_cable() { plug "$@"; }

# pace_frames MICROSECONDS makes a full frame take that long to cross. With 0 it takes no time.
pace_frames() { knob rate_mbps $(($1 ? 32768 / $1 : 0)); }

# unbind_controller CONTROLLER and bind_controller CONTROLLER take one of this guest's from the stock driver, and give it back.
unbind_controller() { slot_of "$1" >"$PCI_DRIVER/unbind"; }
bind_controller() {
	slot_of "$1" >"$PCI_DRIVER/bind"
	keep_awake
}

# suspend_guest goes through every step of a system sleep but the last, and wakes after a few seconds.
suspend_guest() {
	[[ -d /sys/module/nosleep ]] || insmod "$(prepared "nosleep/$KERNEL/nosleep.ko")"
	echo platform >/sys/power/pm_test
	echo freeze >/sys/power/state
}

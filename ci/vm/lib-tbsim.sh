# shellcheck shell=bash
# The part of lib.sh that works tbsim. lib-stock.sh has the same functions for the emulated controller.

TBSIM=/sys/kernel/debug/tbsim

# load_tbsim [PARAMETER...]
load_tbsim() { insmod "$REPO/build/vm/$KERNEL/module/tbsim/tbsim.ko" "$@"; }

# lay_cables [PARAMETER...] is its name in scenarios that also run on the emulated controller.
lay_cables() { load_tbsim "$@"; }

# load_odl [PARAMETER...] needs tbsim for its symbols even with loopback=, so it loads one with no cable if need be.
load_odl() {
	[[ -d /sys/module/tbsim ]] || load_tbsim cables=
	[[ -d /sys/module/ib_uverbs ]] || load_stock ib_uverbs
	insmod "$REPO/build/vm/$KERNEL/module/odl_tb5.ko" "$@"
}

# start_cables [TBSIM_PARAMETER...] loads both modules, each controller a host of its own, and waits for every link.
start_cables() {
	load_tbsim "$@"
	load_odl host_per_controller=1
	local cables=("$TBSIM"/cable*)
	wait_up $((2 * ${#cables[@]}))
}

# host_has_uuid HOST UUID: the last byte is 0x0a for a, and counts up.
host_has_uuid() {
	local last
	printf -v last %d "'$1"
	printf -v last %02x $((last - 87))
	[[ $2 == 74627369-*$last ]]
}

# A pretend host is always in this guest.
is_here() { true; }

# cable_counter CABLE NAME prints one of tbsim's.
cable_counter() { echo "$(<"$TBSIM/cable$1/$2")"; }

# host_counter HOST NAME prints one of a controller's.
host_counter() { echo "$(<"$TBSIM/$1/$2")"; }

# knob NAME VALUE changes a parameter of tbsim while it runs.
knob() { echo "$2" >"/sys/module/tbsim/parameters/$1"; }

unplug() { echo 0 >"$TBSIM/cable${1:-0}/plugged"; }
plug() { echo 1 >"$TBSIM/cable${1:-0}/plugged"; }

# cut_cable [CABLE] kills a link and tells nobody, and mend_cable [CABLE] undoes that.
cut_cable() { echo 1 >"$TBSIM/cable${1:-0}/cut"; }
mend_cable() { echo 0 >"$TBSIM/cable${1:-0}/cut"; }

# pace_frames MICROSECONDS makes a full frame take that long to cross. With 0 it takes no time.
pace_frames() { knob frame_us "$1"; }

suspend_host() { echo 0 >"$TBSIM/$1/awake"; }
resume_host() { echo 1 >"$TBSIM/$1/awake"; }

# rmmod_on HOST and insmod_on HOST do to one host what unloading and loading its service drivers would.
rmmod_on() { echo 0 >"$TBSIM/$1/drivers"; }
insmod_on() { echo 1 >"$TBSIM/$1/drivers"; }

# interface_of HOST prints the directory of its thunderbolt-net interface, and fails if there is none yet.
interface_of() { compgen -G "/sys/devices/tbsim-$1/*/*/*/net/*"; }

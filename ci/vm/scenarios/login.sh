# shellcheck shell=bash
# Open ports and device numbers outlive every way of losing the peer, and the InfiniBand port follows the link.
start_cables control_loss_ppm=200000
a=$(devices a) b=$(devices b)

has() { [[ $(<"$1") == "$2" ]]; }
ib_state() { eventually has "/sys/class/infiniband/odl_tb5_$a/ports/1/state" "$1"; }

# outlives DOWN UP REASON...: two ports stay open while DOWN and then UP are run. Between them, a has one of the reasons.
outlives() {
	local line
	exec {client}< <(build/test/portcheck replug "$a" "$b")
	read -r line <&"$client"
	$1
	read -r line <&"$client"
	[[ $line == down ]] || fail "the ports did not see: $1"
	has_reason() { [[ " $* " == *" $(<"$CLASS/odl_tb5_$a/reason") "* ]]; }
	eventually has_reason "${@:3}"
	ib_state "1: DOWN"
	$2
	read -r line <&"$client"
	[[ $line == "ok: replug" ]] || fail "the ports did not survive: $1"
	exec {client}<&-
	wait_up 2
	ib_state "4: ACTIVE"
}

outlives unplug plug none
knob control_loss_ppm 0
outlives "rmmod_on b" "insmod_on b" none
outlives "suspend_host b" "resume_host b" peer-logout
outlives "suspend_host a" "resume_host a" suspended
outlives "knob loss_ppm 1000000" "knob loss_ppm 0" no-data peer-failed
[[ $(devices a) == "$a" && $(counter "$a" logins) == 6 ]] || fail "a is device $(devices a), after $(counter "$a" logins) logins"

# The cable is pulled at every stage of the login, also while paths are being enabled.
RANDOM=1
for ((i = 0; i < 40; i++)); do
	unplug
	plug
	printf -v delay 0.%03d $((RANDOM % 200))
	pause "$delay"
done
wait_up 2
build/test/portcheck gone "$a" "$b"

# An idle cable carries a probe and its answer each way a second, on each of two rails.
frames=$(cable_counter 0 frames) start=$SECONDS
pause 3
(($(cable_counter 0 frames) - frames <= 8 * (SECONDS - start + 2))) || fail "the idle cable is busy"

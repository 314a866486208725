# shellcheck shell=bash
# odl doctor names each step that is really broken, and gives its fix.
# timeout: 600
says() {
	findings=$("${as[@]}" odl doctor --quick 2>/dev/null) || true
	[[ $findings =~ (^|$'\n')$1 ]]
}
# first_broken STEP PATTERN waits for that diagnosis, then sees that no earlier step is broken.
first_broken() {
	eventually says "broken +$1 +$2"
	[[ $findings =~ broken\ +([a-z-]+) && ${BASH_REMATCH[1]} == "$1" ]] || fail "$1 is not first: $findings"
}
unload() { rmmod odl_tb5 tbsim; }
as=()

first_broken controller '.*modprobe thunderbolt'
load_tbsim
first_broken module 'odl_tb5 is not installed'
rmmod_on b
load_odl host_per_controller=1
first_broken peer '.*does not advertise odl.*modprobe odl_tb5'
echo odinlink 0x4f4c >"$TBSIM/b/foreign"
first_broken peer '.*upstream OdinLink'
unload

load_tbsim
load_odl
first_broken peer '.*same host id'
rmmod odl_tb5
knob control_loss_ppm 1000000
load_odl host_per_controller=1
first_broken peer '.*does not answer'
knob control_loss_ppm 0
wait_up 2
odl doctor --quick || fail "a healthy cable is called broken"
odl devices | grep -E 'odl_tb5_0 +tb-simulated +up .* 40 Gb/s'

suspend_host b
first_broken peer '.*logged out'
resume_host b
wait_up 2

as=(setpriv --reuid=65534 --regid=65534 --clear-groups)
first_broken permissions '.*71-odl-tb5.rules'
chgrp disk /dev/odl_tb5_*
chmod 660 /dev/odl_tb5_*
first_broken permissions '.*usermod -aG disk'
status=0
"${as[@]}" odl client -t latency || status=$?
((status == 3)) || fail "a user who may not open the cable got status $status"
as=()
mv /dev/odl_tb5_0 /dev/hidden
first_broken permissions '/dev/odl_tb5_0 is missing'
mv /dev/hidden /dev/odl_tb5_0

# replug KNOB VALUE
replug() {
	unplug
	knob "$@"
	plug
}
unplug
first_broken cable 'no other host'
status=0
odl devices || status=$?
((status == 3)) || fail "odl devices gave status $status with the cable out"
replug lane_gbps 10
eventually says 'warning +speed +.*20 Gb/s \(2 x 10\)'
# These words of a login message are its version, its flags and its first HopID.
knob control_xor_word 15
replug control_xor 1
first_broken version '.*protocol 3 and .* speaks 2'
knob control_xor_word 20
replug control_xor 2
first_broken version '.*e2e parameter differs'
knob control_xor_word 23
replug control_xor 0x80000000
first_broken ring '.*HopID is taken'
knob control_xor 0
replug refuse_paths 1
first_broken ring '.*refused a DMA tunnel'
knob refuse_paths 0
replug loss_ppm 1000000
first_broken ring '.*no frame crosses'
unload

load_tbsim ring_pairs=0
load_odl host_per_controller=1
first_broken ring '.*no free DMA ring.*thunderbolt0 down'

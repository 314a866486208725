# shellcheck shell=bash
# The module takes the rings that it should, and names what keeps a cable down.
unload() { rmmod odl_tb5 tbsim; }

load_tbsim
load_odl
reports 0 failed host-id-clash
unload

load_tbsim control_loss_ppm=1000000
load_odl host_per_controller=1
reports 0 connecting no-answer
knob control_loss_ppm 0
wait_up 2
unload

# With two ring pairs, the second is thunderbolt-net's unless it is asked for.
start_cables ring_pairs=2
device_has 0 rails 1 || fail "no ring pair was left"
rmmod odl_tb5
load_odl host_per_controller=1 spare_ring=0 e2e=1 protocol=1
wait_up 2
build/test/portcheck rails 0 1
grep -qx rdma /sys/bus/thunderbolt/devices/*/key || fail "Apple's service is not advertised"
unload

# Host a has one pair for two cables, and the second comes up when the first gives it back.
load_tbsim cables=a-b,a-c ring_pairs=1
unplug 1
load_odl host_per_controller=1
wait_up 2
plug 1
eventually test -e "$CLASS/odl_tb5_3"
a=$(devices a)
reports "${a#*,}" failed no-free-ring
reports "$(devices c)" failed peer-failed
unplug 0
reports "${a#*,}" up none
unload

# Two cables between the same two controllers.
start_cables cables=a-b,a-b
unplug 0
wait_up 2
plug 0
wait_up 4
[[ ! -e $CLASS/odl_tb5_4 ]] || fail "the replugged cable got a new number"
unload

load_tbsim
rmmod_on b
load_odl host_per_controller=1
echo odinlink 0x4f4c >"$TBSIM/b/foreign"
eventually test -e "$CLASS/odl_tb5_0/uuid"
reports "$(devices a)" failed upstream-peer

# shellcheck shell=bash
# A loopback device keeps the same promises, and bad parameters are refused.
for parameter in loopback=17 odl_ring_size=100 odl_ring_size=32 tx_depth=0 rails=3 protocol=2 host_id=0x1c000 host_id=5; do
	! load_odl $parameter 2>/dev/null || fail "$parameter was accepted"
done

load_odl loopback=2 host_id=0x12340042
for check in stream unattended sleep gone limits abuse; do
	build/test/portcheck $check 1 1
done
[[ $(<"$CLASS/odl_tb5_1/peer_host") == 0x12340042 ]] || fail "host_id was ignored"
[[ $(counter 0 tx_frames) == 0 ]] || fail "the other device carried frames"

ib=/sys/class/infiniband/odl_tb5_1
found="$(<$ib/node_guid) $(<$ib/ports/1/lid) $(<$ib/ports/1/gids/0) $(<$ib/ports/1/pkeys/0) $(<$ib/ports/1/link_layer)"
[[ $found == "024f:4401:1234:0042 0x42 fe80:0000:0000:0000:0000:0000:1234:0042 0xffff InfiniBand" ]] ||
	fail "the InfiniBand device has $found"
[[ -c /dev/infiniband/uverbs1 ]] || fail "there is no uverbs node"

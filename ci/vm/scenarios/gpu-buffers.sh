# shellcheck shell=bash
# Dma-bufs that the processor cannot map cross through verbs, the C API and the NCCL plugin, with no copy.
# The last two also pin ordinary memory.
# guests: a+b
# timeout: 900

# find_ends sets a and b to the devices of the cable between those hosts.
find_ends() {
	local list
	a=$(devices a) list=$(devices b)
	for b in ${list//,/ }; do
		! device_has "$b" peer_uuid "$(<"$CLASS/odl_tb5_$a/uuid")" || return 0
	done
	fail "b has no cable to a"
}

start_fakegpu
# tbsim also has a host that is no neighbour of a.
if [[ ${GUEST:-} ]]; then start_cables; else start_cables cables=a-b,b-c; fi
find_ends
device_has "$a" direct_ring 1 || fail "the cable has no direct ring"
export ODL_TIMEOUT=10m ODL_NCCL_DMABUF=1 NCCL_PROTO=Simple

# with_verbs CHECK [DEVICES] has its second process on b, or on those devices.
with_verbs() { LD_PRELOAD=$REPO/build/lib/libodl_tb5_verbs.so build/test/gpucheck "$1" "ODL_DEVICES=$a" "ODL_DEVICES=${2:-$b}"; }
with_c_api() { setpriv --bounding-set -ipc_lock build/test/streamcheck "$1" "$a" "$b" "ODL_DEVICES=$a" "ODL_DEVICES=$b"; }
# with_plugin CHECK VERSION LARGEST
with_plugin() { build/test/netcheck "$1" build/lib/libnccl-net.so "$2" "$3" "ODL_DEVICES=$a" "ODL_DEVICES=$b"; }

# passes COMMAND... keeps what it prints.
passes() { "$@" &>"$SCRATCH/output" || fail "$*: $(<"$SCRATCH/output")"; }

# logged TEXT... fails unless the last command printed each.
logged() {
	local text
	for text; do grep -qF "$text" "$SCRATCH/output" || fail "'$text' is not in: $(<"$SCRATCH/output")"; done
}

both_ends() { echo $(($(counter "$a" "$1") + $(counter "$b" "$1"))); }
module_copies() { echo $(($(both_ends tx_copied_bytes) + $(both_ends rx_copied_bytes))); }

# verified_bytes prints how many the last command's ranks checked.
verified_bytes() {
	local bytes sum=0
	while read -r bytes; do sum=$((sum + bytes)); done < <(sed -n 's/^rank . verified \([0-9]*\) bytes$/\1/p' "$SCRATCH/output")
	echo $sum
}

# needs_no_copy COMMAND... fails unless the bytes that it verifies were copied under 0.05 times each. What the
# module copies from or to a process's rings, that process copies too, so the module's copies count twice.
needs_no_copy() {
	local copied sent received bytes verified
	copied=$(module_copies) sent=$(both_ends tx_direct_bytes) received=$(both_ends rx_direct_bytes)
	takes direct_receive 1 "$@"
	verified=$(verified_bytes)
	copied=$((2 * ($(module_copies) - copied)))
	echo "$verified bytes verified, and at most $copied copied"
	((copied * 20 < verified)) || fail "that is not under 0.05 copies a byte"
	bytes=$((verified * 98 / 100))
	at_least $bytes by_way direct_receive
	at_least $((sent + bytes)) both_ends tx_direct_bytes
	at_least $((received + bytes)) both_ends rx_direct_bytes
}

either_direct_way() { echo $(($(by_way direct_send) + $(by_way direct_receive))); }

# is_pinned COMMAND... fails unless the ordinary memory that it verifies was sent straight from its pages.
is_pinned() {
	local sent bytes
	sent=$(both_ends tx_direct_bytes)
	takes direct_receive 1 "$@"
	at_least 1000000 verified_bytes
	bytes=$(($(verified_bytes) * 98 / 100))
	at_least $bytes either_direct_way
	at_least $((sent + bytes)) both_ends tx_direct_bytes
}

each_front() {
	needs_no_copy with_verbs bulk
	needs_no_copy with_c_api gpu-bulk
	needs_no_copy with_plugin gpu 12 524288
	passes with_verbs edges
	logged "does not start a page" "several segments"
	passes with_c_api gpu-edges
	logged "only at the start of a page" "can still be received into host memory"
}

each_front
for version in 7 8 9 10 11; do passes with_plugin gpu $version 8192; done

passes with_verbs no-neighbour "$a"
logged "no cable leads to the peer"
if [[ ! ${GUEST:-} ]]; then
	# The daemons run only here, since the module would count their frames as copies.
	start_odld a b c
	await_routes 2 a b c
	passes with_verbs no-neighbour "$(devices c)"
	logged "no route to host"
	for host in a b c; do stop_odld $host; done
fi

knob loss_ppm 10000
each_front
at_least 10 cable_counter 0 lost
knob loss_ppm 0

is_pinned with_c_api long
ODL_NCCL_DMABUF='' NCCL_PROTO='' is_pinned with_plugin long 12 524288

rmmod odl_tb5
load_odl host_per_controller=1 direct_ring=N
if [[ ${GUEST:-} ]]; then wait_up 2; else wait_up 4; fi
find_ends
passes with_verbs refused
logged direct_ring=Y
passes with_c_api gpu-refused
logged direct_ring=Y
passes with_plugin host-only 12 0
logged direct_ring=Y

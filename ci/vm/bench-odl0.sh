# shellcheck shell=bash
# Compares odl0 with thunderbolt-net on one cable, where each has one ring pair. docs/internals/odl0.md has the method.
# timeout: 900
start_cables ring_pairs=2
start_ip
start_odl0
install_plugin
declare -A address=([tb]=192.0.2.2 [odl0]=198.51.100.2) label=([tb]=thunderbolt-net [odl0]=odl0) samples
rounds=(1 2 3)

# shellcheck disable=SC2086
median() { printf '%s\n' ${samples[$1]} | sort -g | sed -n "$((${#rounds[@]} / 2 + 1))p"; }

# row NAME PEER UNIT prints a median, and its ratio to the peer's.
row() {
	awk -v name="$1" -v own="$(median "$1")" -v peer="$(median "$2")" -v unit="$3" \
		'BEGIN { printf "%-42s %8.0f %-6s %5.2fx\n", name, own, unit, own / peer }'
}

set_mtu() {
	local host
	for host in a b; do ip -n $host link set "$1" mtu "$2"; done
}

# stream INTERFACE MTU notes iperf3's rate at the receiver.
stream() {
	set_mtu "$@"
	iperf a b "${address[$1]}" --bytes 128M --format m
	samples["TCP over ${label[$1]}, MTU $2"]+=" $(awk '$NF == "receiver" { print $7 }' "$SCRATCH/iperf")"
}

# This and the next print a mean round trip in microseconds.
ping_trip() { inside a busybox ping -q -c 20 -i 0.02 "${address[$1]}" | awk -F/ '/^round-trip/ { print $4 * 1000 }'; }

odl_trip() {
	local run=(ibv_rc_pingpong --events --chk --size 8 --iters 100)
	inside b "${run[@]}" --ib-dev "odl_tb5_$(devices b)" >/dev/null &
	eventually listens b 18515
	inside a "${run[@]}" --ib-dev "odl_tb5_$(devices a)" "${address[tb]}" | awk '/usec\/iter/ { print $(NF - 1) }'
	wait $!
}

# beside_bulk INTERFACE NAME COMMAND... notes what the command prints while TCP fills the interface.
beside_bulk() {
	local server client
	on b exec nsenter --net=/run/netns/b iperf3 --server --one-off >/dev/null &
	server=$!
	eventually listens b 5201
	on a exec nsenter --net=/run/netns/a iperf3 --client "${address[$1]}" --time 0 &>/dev/null &
	client=$!
	eventually has_carried $(($(cable_counter 0 bytes) + (8 << 20)))
	samples[$2]+=" $("${@:3}")"
	kill -KILL $client $server
	wait $client $server 2>/dev/null || true
}
has_carried() { (($(cable_counter 0 bytes) >= $1)); }

for _ in "${rounds[@]}"; do
	for mtu in 1500 65520; do
		stream tb $mtu
		stream odl0 $mtu
	done
done
at_least $((${#rounds[@]} * 2 * (100 << 20))) counter "$(devices b)" rx_bytes

# The cable must be slower than the guest, or no queue forms.
knob frame_us 50
tb_ping="ping beside TCP, over thunderbolt-net" odl0_ping="ping beside TCP, over odl0"
odl_loaded="8-byte odl message beside TCP over odl0" odl_idle="8-byte odl message on an idle cable"
for _ in "${rounds[@]}"; do
	beside_bulk tb "$tb_ping" ping_trip tb
	beside_bulk odl0 "$odl0_ping" ping_trip odl0
	beside_bulk odl0 "$odl_loaded" odl_trip
	samples[$odl_idle]+=" $(odl_trip)"
done

echo "On tbsim in an emulated guest, not Thunderbolt's figures: medians of ${#rounds[@]} interleaved rounds"
for mtu in 65520 1500; do
	for name in thunderbolt-net odl0; do row "TCP over $name, MTU $mtu" "TCP over thunderbolt-net, MTU $mtu" Mb/s; done
done
echo "Round trips, with 50 us for each frame"
for name in "$tb_ping" "$odl0_ping" "$odl_loaded" "$odl_idle"; do row "$name" "$tb_ping" us; done

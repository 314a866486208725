# shellcheck shell=bash
# The controller's own DMA addresses show whose pages each way touches. With nothing between it and those
# pages, a late write or read would also be seen.
# guests: a+b
# no bounce buffer
start_cables
a=$(devices a) b=$(devices b)

coproc build/test/portcheck grants-addresses "$a" "$b"
for host in a b; do
	read -ra pages <&"${COPROC[0]}"
	rig watch $host "${pages[@]}"
done

# moves_by WAY READS WRITES: so many times the controllers have now read all of the source, and written all of the sink.
moves_by() {
	local size
	echo "$1" >&"${COPROC[1]}"
	read -r size <&"${COPROC[0]}"
	(($(host_counter a watched_read_bytes) == $2 * size && $(host_counter b watched_write_bytes) == $3 * size)) ||
		fail "after way $1: $(rig counters a | grep watched) $(rig counters b | grep watched)"
}
moves_by 0 0 0
moves_by 1 1 0
moves_by 2 2 1
(($(host_counter a watched_write_bytes) + $(host_counter b watched_read_bytes) == 0)) || fail "DMA went the wrong way"
echo end >&"${COPROC[1]}"
wait $!

pace_frames 500
for check in late revoke remap exit; do build/test/portcheck grants-$check "$a" "$b"; done

# shellcheck shell=bash
# Times odl, its last release and TCP on tbsim, where a register access is not a round trip to another process.
# Then it times perftest's writes against its sends.
# timeout: 1800
CABLECOST_RELEASE=$(prepared release)
export CABLECOST_RELEASE
start_cables old_driver=Y
start_ip
# The two hosts are alike, so it does not matter that a reload may swap their devices.
build/test/cablecost speed 0 1
source ci/cablecost/module.sh false

# latency PROGRAM prints its typical figure for 8 bytes, in microseconds.
latency() {
	local run=(env "LD_PRELOAD=$REPO/build/lib/libodl_tb5_verbs.so" "$1" -F -d odl_tb5_0 -s 8 -n 1000) before
	before=$(counter 1 rx_frames)
	ODL_DEVICES=1 "${run[@]}" >"$SCRATCH/server" 2>&1 &
	eventually listens_on_tcp 18515
	ODL_DEVICES=0 "${run[@]}" 127.0.0.1 | awk '$1 == 8 && $2 == 1000 { print $5 }' | grep .
	wait $!
	at_least $((before + 1000)) counter 1 rx_frames
}

for _ in 1 2 3 4 5; do
	for program in ib_send_lat ib_write_lat; do latency $program >>"$SCRATCH/$program"; done
done
median() { sort -n "$SCRATCH/$1" | sed -n 3p; }
awk -v send="$(median ib_send_lat)" -v write="$(median ib_write_lat)" \
	'BEGIN { printf "ib_send_lat %.0f us, ib_write_lat %.0f us: %.2fx\n", send, write, write / send }'

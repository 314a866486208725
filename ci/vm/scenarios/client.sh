# shellcheck shell=bash
# odl client runs every test across the simulated controller, and odl stat sees the traffic.
# timeout: 600
start_cables loss_ppm=1000
a=$(devices a) b=$(devices b)
odl_tb5_cli --server --device "$b" &
server=$!
# Under emulation the server may need longer to start than the client waits.
listening() { (($(<"$CLASS/odl_tb5_$b/ports") > 0)); }
eventually listening

odl client -d "$a" --test all -b 16K --bg-size 64K -i 10 --warmup 1 -D 0.3 --streams 2 --bidir -o "$SCRATCH/all.csv"
for test in bandwidth latency latency-load jitter mimo; do
	grep -q "^$test,tb-simulated,16384," "$SCRATCH/all.csv" || fail "no row for $test"
done
payload=$(awk -F, '$4 != "from-server" { sum += $7 } END { printf "%d", sum }' "$SCRATCH/all.csv")
at_least "$payload" counter "$b" rx_bytes
odl stat | tee "$SCRATCH/stat"
grep -qE "^odl_tb5_$b +tb-simulated +[0-9.]+[KMG]iB" "$SCRATCH/stat"
grep -qE "^odl_tb5_cli\[$server\] +tb " "$SCRATCH/stat"

# The server outlives a client that is killed.
before=$(counter "$b" rx_bytes)
odl client -d "$a" -t bw -b 64K -D 600 &
streaming() { (($(counter "$b" rx_bytes) > before + 300000)); }
eventually streaming
kill -KILL $!
odl client -d "$a" -t lat -i 3 --warmup 0

kill "$server"
wait "$server"

# shellcheck shell=bash
# Threads make random grants, revokes and fetches: on a sound cable, on a faulty one, and on one that comes and goes.
# timeout: 600
start_cables
start_fakegpu
a=$(devices a) b=$(devices b) seed=${ODL_FUZZ_SEED:-1}
fuzz() { ODL_FUZZ_SEED=$((seed + $1)) build/test/portcheck grants-fuzz "$a" "$b"; }

fuzz 0
set_faults 20000
pace_frames 100
fuzz 1

fuzz 2 &
await_bytes "$b" 300000
until has_ended $!; do
	unplug
	plug
	wait_up 2
	pause 1
done
wait $!

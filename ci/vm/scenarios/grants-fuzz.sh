# shellcheck shell=bash
# Threads make random grants, revokes and fetches: on a sound cable, on a faulty one, on one that comes and goes,
# and on one that flips bits in the headers of the modules' own frames.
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

set_faults 0
pace_frames 0
knob garble_bytes 64
knob garble_ppm 50000
refused=$(total rx_refused)
ODL_FUZZ_GARBLED=1 fuzz 3
at_least $((refused + 10)) total rx_refused
knob garble_ppm 0

# A spoilt order number can leave the direct ring deaf, which only a new login mends.
unplug
plug
wait_up 2
build/test/portcheck grants "$a" "$b"

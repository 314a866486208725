# shellcheck shell=bash
# Each way, with frames lost, repeated and damaged: no report is wrong, and nothing lands outside its fetch.
# guests: a+b
start_cables
a=$(devices a) b=$(devices b)
for faults in loss dup crc 'loss dup crc'; do
	for fault in $faults; do knob "${fault}_ppm" 20000; done
	build/test/portcheck grants-faulty "$a" "$b"
	for fault in $faults; do knob "${fault}_ppm" 0; done
done
for name in lost duplicated crc_errors; do at_least 20 cable_counter 0 $name; done
(($(total logins) == 2)) || fail "the faults made the link start over"

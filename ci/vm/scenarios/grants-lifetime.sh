# shellcheck shell=bash
# A grant ends under DMA, by a revoke, a change of its mapping, a fork, an exit or kill -9: on a sound cable and a faulty one.
# guests: a+b
# timeout: 600
start_cables
a=$(devices a) b=$(devices b)
pace_frames 500
for ppm in 0 3000; do
	set_faults $ppm
	for check in revoke remap exit; do build/test/portcheck grants-$check "$a" "$b"; done
done

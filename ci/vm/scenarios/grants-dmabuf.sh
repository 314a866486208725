# shellcheck shell=bash
# Dma-bufs that cannot be mapped are sources and sinks, by their exporter's rules, also on a faulty cable.
# guests: a+b
start_cables
start_fakegpu
a=$(devices a) b=$(devices b)
build/test/portcheck dmabuf "$a" "$b"
build/test/portcheck dmabuf-rules "$a" "$b"
set_faults 20000
for _ in 1 2 3; do build/test/portcheck dmabuf "$a" "$b"; done
at_least 5 counter "$b" rx_broken_runs
pace_frames 500
for ppm in 0 3000; do
	set_faults $ppm
	build/test/portcheck dmabuf-revoke "$a" "$b"
done

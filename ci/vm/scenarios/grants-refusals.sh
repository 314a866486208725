# shellcheck shell=bash
# Forged, late and repeated fetches bring no byte, processes never see each other's bytes, and pins are charged.
# guests: a+b
start_cables
a=$(devices a) b=$(devices b)
build/test/portcheck grants-memlock "$a" "$b"
build/test/portcheck grants-forged "$a" "$b"
pace_frames 500
build/test/portcheck grants-late "$a" "$b"
set_faults 10000
build/test/portcheck grants-late "$a" "$b"
pace_frames 200
set_faults 30000
build/test/portcheck grants-owners "$a" "$b"

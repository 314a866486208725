# shellcheck shell=bash
# Runs the fronts' data-checked programs with long transfers, and proves from the processes' counters which way
# the bytes took. lib.sh includes this file.

# by_way WAY prints the bytes that the processes of $ODL_STATS received as placed, direct_send or direct_receive.
by_way() {
	local sum=0 bytes
	while IFS=: read -r _ bytes; do sum=$((sum + bytes)); done < <(grep -ho "\"rx_$1_bytes\":[0-9]*" "$ODL_STATS"/*.json)
	echo $sum
}

# takes WAY BYTES COMMAND... fails unless that much takes the way, and nothing a later one.
takes() {
	local way is_later=0
	export ODL_STATS
	ODL_STATS=$(mktemp -d)
	"${@:3}" >"$SCRATCH/output" 2>&1 || fail "${*:3}: $(<"$SCRATCH/output")"
	echo "${*:3}: $(by_way placed) bytes placed, $(by_way direct_send) sent and $(by_way direct_receive) received directly, after $SECONDS s"
	[[ $1 == frames ]] || at_least "$2" by_way "$1"
	[[ $1 != frames ]] || is_later=1
	for way in placed direct_send direct_receive; do
		((!is_later || $(by_way $way) == 0)) || fail "bytes took the way $way"
		[[ $way != "$1" ]] || is_later=1
	done
}

# verbscheck CASE FROM TO runs one of verbscheck's cases between two lists of devices.
verbscheck() {
	ODL_DEVICES=$2 VERBSCHECK_CHILD_DEVICES=$3 LD_PRELOAD=$REPO/build/lib/libodl_tb5_verbs.so build/test/verbs/verbscheck "$1"
}

# each_front_takes WAY runs MPI over libfabric and over UCX, verbs, the C API and the NCCL plugin between a and b.
each_front_takes() {
	local a b
	a=$(devices a) b=$(devices b)
	takes "$1" 2000000 verbscheck long_transfers "$a" "$b"
	takes "$1" 1000000 verbscheck long_writes_keep_their_order "$a" "$b"
	takes "$1" 1000000 verbscheck stopped_target_is_served "$a" "$b"
	# Every long buffer then lies alike in its first page, unless the program shifts it, as p2p does.
	export MALLOC_MMAP_THRESHOLD_=131072
	takes "$1" 1000000 mpicheck "$a $b" -m 512k -n 1 p2p coll rma
	VIA=verbs takes "$1" 1000000 mpicheck "$a $b" -m 512k -n 1 p2p coll rma
	takes "$1" 1000000 build/test/streamcheck all "$a" "$b" "ODL_DEVICES=$a" "ODL_DEVICES=$b"
	takes "$1" 1000000 build/test/netcheck transfers build/lib/libnccl-net.so 12 1000000 "ODL_DEVICES=$a" "ODL_DEVICES=$b"
}

# survives_faults_by WAY SETTING does so on a cable that loses, damages and repeats frames.
survives_faults_by() {
	start_cables loss_ppm=5000 crc_ppm=5000 dup_ppm=5000
	export ODL_ZERO_COPY=$2 ODL_TIMEOUT=10m
	each_front_takes "$1"
	at_least 1 cable_counter 0 lost
	at_least 1 total rx_crc_errors
	at_least 1 total rx_refused
	[[ $1 == placed ]] || at_least 1 total rx_broken_runs
}

# shellcheck shell=bash
# make bench HOSTS= produces its table on two guests. Its figures are the emulator's, and mean nothing.
# guests: a b
# timeout: 1800
[[ -e build/osu/libmpi.so.0 ]] || skip "the OSU benchmarks need micromamba"
start_cluster style=amd

# The tree is read-only here, and its programs are built already. The cache has a lock to take.
make_writable "$ODL_CACHE/env"
FI_TCP_IFACE=tb make --no-print-directory --old-file=bench-programs bench HOSTS=a,b \
	BENCH_FLAGS="-tests latency,bw -sizes 16k -rounds 1 -effort 0.002 -timeout $((5 * ODL_VM_PATIENCE))m -out $SCRATCH/bench"
for row in 'latency.*odl tb.*libfabric tcp' 'latency.*UCX/verbs on odl tb' 'bw.*odl tb.*libfabric tcp' 'bw.*UCX/verbs on odl tb'; do
	grep -q "$row" "$SCRATCH/bench/table.md" || fail "the table has no row like '$row'"
done

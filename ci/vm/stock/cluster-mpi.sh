# shellcheck shell=bash
# With odl installed from its packages and AMD's two ring pairs, odl doctor passes on both guests, and mpirun starts
# data-checked jobs on them by ssh over thunderbolt-net: through libfabric and through UCX, without loss and with it.
# guests: a b
# timeout: 2400
start_cluster style=amd
[[ $(command -v odl) == /usr/bin/odl ]] || fail "odl is not the installed one"
(($(host_counter a rings) == 4)) || fail "odl and thunderbolt-net should have a ring pair each"
echo "installed after $SECONDS s"

everywhere odl doctor
echo "examined after $SECONDS s"

# job VIA LAUNCHER... runs mpicheck with a rank on each guest. Each module must have received its share of the checked bytes.
job() {
	local before_a before_b word bytes checked=0
	before_a=$(counter 0 rx_bytes) before_b=$(on b counter 0 rx_bytes)
	export ODL_STATS
	ODL_STATS=$(mktemp -d -p "$SCRATCH")
	odl run --require --via "$@" -m 64k -n 3 p2p coll rma | tee "$SCRATCH/mpicheck"
	while read -r word _ bytes _; do
		[[ $word != ok ]] || checked=$((checked + bytes))
	done <"$SCRATCH/mpicheck"
	((checked > 0)) || fail "the job checked nothing"
	at_least $((before_a + checked / 8)) counter 0 rx_bytes
	at_least $((before_b + checked / 8)) on b counter 0 rx_bytes
	echo "$1 done after $SECONDS s"
}

libfabric=(ofi -- mpirun.openmpi -n 2 -H 'a,b' -x HWLOC_COMPONENTS -x HWLOC_PLUGINS_PATH "$REPO/build/test/mpi/openmpi4/mpicheck")
ucx=(verbs -- mpirun.mpich -n 2 -hosts 'a,b' "$REPO/build/test/mpi/mpich4/mpicheck")

job "${libfabric[@]}"
job "${ucx[@]}"
(($(cable_counter 0 lost) + $(total rx_lost) == 0)) || fail "frames were lost on a sound cable"

rig set loss_ppm=20000 crc_ppm=10000
for stack in 'libfabric[@]' 'ucx[@]'; do
	lost=$(total rx_lost)
	job "${!stack}"
	at_least $((lost + 1)) total rx_lost
	grep -qE '"retransmits": *[1-9]' "$ODL_STATS"/*.json || fail "nothing was retransmitted"
done

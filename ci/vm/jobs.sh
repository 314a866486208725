# shellcheck shell=bash
# Data-checked jobs for scenarios to run across the cables. lib.sh includes this file.

# start_exchange [HOST] starts ci/vm/exchange's sender on a and its echo on b or HOST, and returns once data has gone both ways.
# It sets sender and echoer to their process ids. What each prints goes to the file of that name in $SCRATCH.
start_exchange() {
	: >"$SCRATCH/address"
	: >"$SCRATCH/sender"
	: >"$SCRATCH/echoer"
	on "${1:-b}" exec build/test/exchange echo "$SCRATCH/address" &>"$SCRATCH/echoer" &
	echoer=$!
	eventually test -s "$SCRATCH/address" -o -s "$SCRATCH/echoer"
	on a exec build/test/exchange send "$SCRATCH/address" &>"$SCRATCH/sender" &
	sender=$!
	eventually test -s "$SCRATCH/sender"
	[[ $(<"$SCRATCH/sender") == flowing ]] || fail "the job did not start: $(<"$SCRATCH/sender") $(<"$SCRATCH/echoer")"
}

has_ended() { [[ ! -d /proc/$1 ]]; }

# finish_exchange asks for one more round, which must succeed.
finish_exchange() {
	kill -TERM "$sender" || true
	eventually has_ended "$sender"
	wait "$sender" || fail "the sender: $(<"$SCRATCH/sender")"
	eventually has_ended "$echoer"
	wait "$echoer" || fail "the echoer: $(<"$SCRATCH/echoer")"
}

# kill_exchanges kills those in this guest.
kill_exchanges() {
	local pid
	for pid in $(busybox pidof exchange || true); do kill -KILL "$pid" || true; done
}

# gives_up sender|echoer PATTERN: that process ends by itself, with an error that matches.
gives_up() {
	eventually has_ended "${!1}"
	if wait "${!1}" || [[ ! $(<"$SCRATCH/$1") =~ exchange:.*($2) ]]; then
		fail "the $1 should have failed with '$2': $(<"$SCRATCH/$1")"
	fi
}

# await_bytes DEVICE COUNT returns once the device has received that many more bytes.
await_bytes() { eventually has_received "$1" $(($(counter "$1" rx_bytes) + $2)); }
has_received() { (($(counter "$1" rx_bytes) >= $2)); }

# mpicheck "DEVICES..." ARGUMENT... runs Debian's Open MPI with one rank for each word, which is its ODL_DEVICES.
# VIA chooses the front. Every rank must have used the tb link.
# It sets checked to the bytes that the ranks verified.
mpicheck() {
	local program=build/test/mpi/openmpi4/mpicheck list ranks=() word bytes
	[[ -x $program ]] || skip "$program was not built, for lack of Open MPI"
	for list in $1; do
		ranks+=(: -np 1 -x "ODL_DEVICES=$list" "$program" "${@:2}")
	done
	export ODL_STATS
	ODL_STATS=$(mktemp -d)
	# Under emulation, probing for launchers is slow.
	OMPI_MCA_plm=isolated odl run --via "${VIA:-ofi}" -- mpirun.openmpi --oversubscribe --bind-to none "${ranks[@]:1}" | tee "$SCRATCH/mpicheck"

	checked=0
	while read -r word _ bytes _; do
		[[ $word != ok ]] || checked=$((checked + bytes))
	done <"$SCRATCH/mpicheck"
	((checked > 0)) || fail "the job checked nothing"
	for list in "$ODL_STATS"/odl-*.json; do
		[[ $(<"$list") =~ \"tb\":[^}]*\"rx_bytes\":\ *[1-9] ]] || fail "a rank did not use the tb link: $(<"$list")"
	done
}

# total COUNTER prints the sum of one of the module's counters over all devices.
total() {
	local file sum=0
	for file in "$CLASS"/*/statistics/"$1"; do sum=$((sum + $(<"$file"))); done
	echo $sum
}

# install_plugin mounts over libibverbs's two directories, since the root is read-only. One stock provider
# stays, as a neighbour: loading all of them is slow under emulation.
install_plugin() {
	local neighbour providers
	neighbour=$(compgen -G '/usr/lib/*/libibverbs/librxe-rdmav*.so')
	providers=${neighbour%/*}
	mkdir "$SCRATCH/providers" "$SCRATCH/drivers"
	cp "$neighbour" "$SCRATCH/providers/"
	ln -s "$REPO"/build/lib/libibverbs/*.so "$SCRATCH/providers/"
	cp /etc/libibverbs.d/rxe.driver build/etc/libibverbs.d/odl_tb5.driver "$SCRATCH/drivers/"
	mount --bind "$SCRATCH/providers" "$providers"
	mount --bind "$SCRATCH/drivers" /etc/libibverbs.d
}

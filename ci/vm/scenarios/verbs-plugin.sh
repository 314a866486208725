# shellcheck shell=bash
# Stock libibverbs finds the installed plugin, and verbs programs and MPI cross the cable through it.
# guests: a+b
# timeout: 900
start_cables
a=$(devices a) b=$(devices b)
install_plugin

# shows PATTERN COMMAND... fails unless the command succeeds and prints the pattern.
shows() {
	local output
	echo "${*:2}"
	output=$("${@:2}" 2>&1) || fail "${*:2} failed: $output"
	[[ $output =~ $1 ]] || fail "${*:2} did not print $1: $output"
}

# crosses BYTES COMMAND... fails unless that much went over the cable each way.
crosses() {
	local from_a from_b
	from_a=$(counter "$b" rx_bytes) from_b=$(counter "$a" rx_bytes)
	"${@:2}"
	at_least $((from_a + $1)) counter "$b" rx_bytes
	at_least $((from_b + $1)) counter "$a" rx_bytes
}

# pingpong DIRECTORY DEVICE_OF_B [SETTING_OF_B] waits on completion channels, and checks the data.
pingpong() {
	local run=("$1/ibv_rc_pingpong" --events --chk --gid-idx 0 --size 16384 --iters 20 --port 18515)
	on b env "${@:3}" "${run[@]}" --ib-dev "$2" >"$SCRATCH/server" &
	eventually listens_on_tcp 18515
	shows '20 iters' on a "${run[@]}" --ib-dev "odl_tb5_$a" 127.0.0.1
	wait $!
	[[ $(<"$SCRATCH/server") != *invalid* ]] || fail "the server got damaged data"
}

shows 'odl_tb5_0.*_ACTIVE.*odl_tb5_1.*_ACTIVE|odl_tb5_1.*_ACTIVE.*odl_tb5_0.*_ACTIVE' env -i /usr/bin/ibv_devinfo
on a build/test/plugincheck
crosses $((20 * 16384)) pingpong /usr/bin "odl_tb5_$b"

# rank HOST gives mpiexec's arguments for one rank.
rank() {
	local device
	device=$(devices "$1")
	echo "-n 1 -env ODL_DEVICES $device -env UCX_NET_DEVICES odl_tb5_$device:1"
	echo build/test/mpi/mpich4/mpicheck -m 65536 -n 3 p2p
}
# shellcheck disable=SC2046
UCX_TLS=rc_verbs,ud_verbs,self MPIR_CVAR_NOLOCAL=1 crosses 65536 shows 'ok +p2p' mpiexec.mpich $(rank a) : $(rank b)

# A library with an unknown table is told so, and lists nothing.
shows 'layout that the plugin does not know' env LD_PRELOAD="$REPO/build/test/future-libibverbs.so" ibv_devices
[[ $(LD_PRELOAD=$REPO/build/test/future-libibverbs.so ibv_devices 2>/dev/null) != *odl_tb5* ]] ||
	fail "the device was listed despite an unknown layout"

# The plugin stays out where the preload library lists the device itself, and the two doors talk.
preload=LD_PRELOAD=$REPO/build/lib/libodl_tb5_verbs.so
listed=$(on a env "$preload" ibv_devices | grep -c odl_tb5)
((listed == 1)) || fail "the preload library lists $listed devices"
crosses $((20 * 16384)) pingpong /usr/bin odl_tb5_0 "$preload"

rdma dev set "odl_tb5_$b" name ibp0s13
[[ -d build/test/rdma-core-65 ]] || skip "rdma-core 65 needs micromamba; all else passed"
# This release has a configuration directory of its own, and is given the plugin's path.
mount -t tmpfs none build/test/rdma-core-65/etc/libibverbs.d
echo "driver $REPO/build/lib/libibverbs/libodl_tb5" >build/test/rdma-core-65/etc/libibverbs.d/odl_tb5.driver
shows 'hca_id:.ibp0s13.*PORT_ACTIVE' on b build/test/rdma-core-65/bin/ibv_devinfo -v -d ibp0s13
LD_LIBRARY_PATH=$REPO/build/test/rdma-core-65/lib on a build/test/plugincheck
crosses $((20 * 16384)) pingpong build/test/rdma-core-65/bin ibp0s13

// Package test drives the built network plugin as NCCL does, with no GPU.
package test

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

const largest = 64 << 20

func netcheck(t *testing.T, check, library, version string, env ...string) (string, testrun.Stats) {
	return netcheckUpTo(t, largest, check, library, version, env...)
}

func netcheckUpTo(t *testing.T, size int, check, library, version string, env ...string) (string, testrun.Stats) {
	stats := testrun.NewStats(t)
	return testrun.Run(t, testrun.Command{
		Args: []string{testrun.Built(t, "test/netcheck"), check, library, version, strconv.Itoa(size)},
		Env:  append(env, stats.Env()),
	}), stats
}

func plugin(t *testing.T) string { return testrun.Built(t, "lib/libnccl-net-ODL_TB5.so") }

func TestEachVersion(t *testing.T) {
	for version := 7; version <= 12; version++ {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			out, stats := netcheck(t, "transfers", plugin(t), strconv.Itoa(version), "ODL_LINK=sim")
			require.Contains(t, out, "device 0 is odl_tb5_0")
			stats.RequireBytes("sim", 2*largest)
		})
	}
}

// The VM's scenario gpu-buffers has a cable on which it is offered.
func TestGPUMemoryIsNotOfferedUnlessItCanBeServed(t *testing.T) {
	hostOnly := func(env ...string) string {
		out, _ := netcheckUpTo(t, 0, "host-only", plugin(t), "12", append(env, "ODL_LINK=sim")...)
		return out
	}
	require.NotContains(t, hostOnly("NCCL_PROTO=Simple"), "not offered")
	require.Contains(t, hostOnly("ODL_NCCL_DMABUF=1", "NCCL_PROTO=LL,Simple"), "not offered: it needs NCCL_PROTO=Simple")
	require.Contains(t, hostOnly("ODL_NCCL_DMABUF=1", "NCCL_PROTO=Simple"), "direct_ring=Y")
}

func TestALossyCable(t *testing.T) {
	_, stats := netcheck(t, "transfers", plugin(t), "12", "ODL_LINK=sim", "ODL_SIM=loss=0.03,dup=0.01,reorder=0.01")
	stats.RequireBytes("sim", 2*largest)
	stats.RequireRetransmits("sim")
}

func TestRanksOnOneHost(t *testing.T) {
	_, stats := netcheck(t, "transfers", plugin(t), "12", "NCCL_NET=ODL_TB5")
	stats.RequireBytes("shm", 2*largest)
}

func TestMisuseAnAbortAndADeadPeer(t *testing.T) {
	out, _ := netcheck(t, "faults", plugin(t), "8", "ODL_LINK=sim")
	require.Contains(t, out, "internal error: ")
	require.Contains(t, out, "the peer is gone")
}

// The sizes are stored in their envelope, stored in a buffer, and left at the sender.
func TestAFloodStaysBoundedAndLosesNothing(t *testing.T) {
	for _, size := range []int{8, 20_000, 60_000} {
		_, stats := netcheckUpTo(t, size, "flood", plugin(t), "12", "ODL_LINK=sim", "ODL_BUFFER_LIMIT=4M")
		stats.RequireBytes("sim", uint64(200<<20/(size+4096)*size))
	}
}

// A slow cable keeps messages half sent: the longest eager ones, and those that wait for their receive.
func TestAnAbortHarmsNoOtherCommunicator(t *testing.T) {
	for _, size := range []int{32 << 10, 100_000} {
		_, stats := netcheckUpTo(t, size, "abort", plugin(t), "11", "ODL_LINK=sim", "ODL_SIM=rate=400Mbps")
		stats.RequireBytes("sim", 20_000)
	}
}

func TestExitLosesNoCompletedTransfer(t *testing.T) {
	for _, check := range []string{"sender-exits", "receiver-exits"} {
		for seed, size := range []int{8, 4000, 20_000, 32 << 10, 100_000} {
			faults := "ODL_SIM=loss=0.2,seed=" + strconv.Itoa(seed)
			_, stats := netcheckUpTo(t, size, check, plugin(t), "11", "ODL_LINK=sim", faults)
			// Only the rank that stays writes its counters.
			counted := stats.Totals().Links["sim"]
			require.GreaterOrEqual(t, counted.TxBytes+counted.RxBytes, uint64(16*size), check)
		}
	}
}

func TestEveryNameOffersADeviceOnlyWhenAsked(t *testing.T) {
	search := "LD_LIBRARY_PATH=" + testrun.Built(t, "lib")
	for name := range strings.FieldsSeq("libnccl-net.so libnccl-net-ODL_TB5.so librccl-net.so librccl-net-ODL_TB5.so librccl_net_odl_tb5.so") {
		out, _ := netcheck(t, "devices", name, "7", search, "NCCL_NET_PLUGIN=ODL_TB5")
		require.Contains(t, out, "ODL_TB5 has 1 devices", name)
	}
	if _, err := os.Stat("/sys/class/odl_tb5"); err == nil {
		return // this host may have a cable up
	}
	out, _ := netcheck(t, "devices", "libnccl-net.so", "12", search, "NCCL_NET=", "NCCL_NET_PLUGIN=", "LD_DEBUG=files")
	require.Contains(t, out, "ODL_TB5 has 0 devices")
	require.Contains(t, out, "file=libnccl-net.so")
	require.NotContains(t, out, "libodl_tb5.so")
}

func TestRunChoosesThePlugin(t *testing.T) {
	out := testrun.Run(t, testrun.Command{
		Args: []string{
			testrun.Built(t, "bin/odl"), "run", "--", "sh", "-c", `echo "net is $NCCL_NET"; exec "$0" devices "$NCCL_NET_PLUGIN" 12 0`,
			testrun.Built(t, "test/netcheck"),
		},
		Env: []string{"NCCL_NET=Socket", "NCCL_NET_PLUGIN=none"},
	})
	require.Contains(t, out, "net is ODL_TB5")
	require.Contains(t, out, "ODL_TB5 has 1 devices")
}

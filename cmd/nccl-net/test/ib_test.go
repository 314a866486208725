//go:build nccl

package test

import (
	"debug/elf"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/launch"
	"odl/internal/testrun"
)

// NCCL's InfiniBand transport is a version 12 table that needs no GPU for host memory. Passing on
// it shows that the harness and net_abi.h agree with NCCL, and that NCCL runs on our verbs device.
func TestNCCLsOwnTransportOnOurVerbsDevice(t *testing.T) {
	library := testrun.Conda(t, "nccl") + "/lib/libnccl.so.2"
	file, err := elf.Open(library)
	require.NoError(t, err)
	defer file.Close()
	symbols, err := file.Symbols()
	require.NoError(t, err)
	at := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "ncclNetIb" })
	require.NotEqual(t, -1, at, "%s does not name its transport", library)

	for _, faults := range []string{"loss=0", "loss=0.03"} {
		t.Run(faults, func(t *testing.T) {
			plan, err := launch.NewPlan(launch.ViaVerbs, testrun.Built(t, "lib"), nil)
			require.NoError(t, err)
			out, stats := netcheck(t, "transfers", library, fmt.Sprintf("12@%x", symbols[at].Value),
				append(plan.Settings(), "ODL_LINK=sim", "ODL_SIM="+faults, "NCCL_SOCKET_IFNAME=lo")...)
			t.Log(out)
			require.Contains(t, out, "device 0 is odl_tb5_0")
			stats.RequireBytes("sim", 2*largest)
		})
	}
}

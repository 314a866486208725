package dmabuf

import (
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

// The VM runs the same program on a real udmabuf. The program makes its own settings, after it starts.
func TestVerbsMovesMappedMemory(t *testing.T) {
	stats := testrun.NewStats(t)
	out := testrun.Run(t, testrun.Command{
		Args: []string{testrun.Built(t, "test/dmabufcheck"), "ODL_SIM_HOST=a", "ODL_SIM_HOST=b"},
		Env:  []string{"LD_PRELOAD=" + testrun.Built(t, "lib/libodl_tb5_verbs.so"), stats.Env()},
	})
	require.Contains(t, out, "rank 0: 900003 bytes verified")
	stats.RequireBytes("sim", 2*900003)
}

package dmabuf

import (
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

// The VM runs the same program on a real udmabuf.
func TestVerbsMovesMappedMemory(t *testing.T) {
	stats := testrun.NewStats(t)
	out := testrun.Run(t, testrun.Command{
		Args: []string{testrun.Built(t, "test/dmabufcheck")},
		Env:  []string{"LD_PRELOAD=" + testrun.Built(t, "lib/libodl_tb5_verbs.so"), "ODL_LINK=sim", stats.Env()},
	})
	require.Contains(t, out, "rank 0: 900003 bytes verified")
	stats.RequireBytes("sim", 2*900003)
}

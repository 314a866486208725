package mpitests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
	"odl/mpi-tests/mpijob"
)

func TestHPCC(t *testing.T) {
	job := mpijob.Job{Ranks: mpijob.Ranks(2, 2, testrun.Tool(t, "hpcc"))}
	dir, stats := t.TempDir(), testrun.NewStats(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/hpcc")))
	testrun.Run(t, testrun.Command{
		Args: odlRun(t, "ofi", openMPI4.launcher(t).Command(job)...),
		Env:  []string{stats.Env(), "OPENBLAS_NUM_THREADS=1"},
		Dir:  dir,
	})
	report, err := os.ReadFile(filepath.Join(dir, "hpccoutf.txt"))
	require.NoError(t, err)
	for _, line := range []string{"\nSuccess=1\n", "\nHPL_N=500\n", "\nMPIRandomAccess_Errors=0\n", "\nPTRANS_residual=0\n"} {
		assert.Contains(t, string(report), line)
	}
	assert.NotContains(t, string(report), "FAILED")
	stats.RequireBytes("sim", 100<<20)
}

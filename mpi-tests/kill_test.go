package mpitests

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
	"odl/mpi-tests/mpijob"
)

func sharedMemoryFiles(t *testing.T) []string {
	files, err := filepath.Glob("/dev/shm/*odl*")
	require.NoError(t, err)
	return files
}

func TestKilledRank(t *testing.T) {
	forEach(t, withLibfabric, func(t *testing.T, m mpi) {
		for _, n := range []network{shm, sim} {
			t.Run(n.name, func(t *testing.T) {
				launcher, before := m.launcher(t), sharedMemoryFiles(t)
				program := m.mpicheck(t, "-m", "16M", "kill")
				// The shell hides the death from the launcher, so only odl can tell the survivor.
				victim := append([]string{"sh", "-c", `"$@"; exec sleep 300`, "sh"}, program...)
				result := testrun.Start(t, testrun.Command{
					Args: odlRun(t, "ofi", launcher.Command(mpijob.Job{Ranks: [][]string{program, victim}})...),
					Env:  n.env,
				}).Wait()
				assert.Contains(t, result.Output, "ok kill")
				assert.NotZero(t, result.Code)
				assert.Subset(t, before, sharedMemoryFiles(t))
			})
		}
	})
}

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
				// A launcher drops the output that it has not yet read at an abort, so it goes to a file.
				log := filepath.Join(t.TempDir(), "survivor")
				survivor := append([]string{"sh", "-c", `exec "$@" >"$0" 2>&1`, log}, program...)
				result := testrun.Start(t, testrun.Command{
					Args: odlRun(t, "ofi", launcher.Command(mpijob.Job{Ranks: [][]string{survivor, victim}})...),
					Env:  n.env,
				}).Wait()
				said, err := os.ReadFile(log)
				require.NoError(t, err)
				// MPICH aborts by itself at an error completion, whatever the error handler.
				assert.Regexp(t, `ok kill|OFI poll failed \(default nic=odl: Connection reset`, string(said))
				assert.NotZero(t, result.Code)
				assert.Subset(t, before, sharedMemoryFiles(t))
			})
		}
	})
}

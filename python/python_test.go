// Package python_test runs the Python package's own tests on the built package, and checks odl's counters.
package python_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

const lossy = "ODL_SIM=loss=0.01,dup=0.005,reorder=0.01"

func pytest(t *testing.T, env []string, args ...string) testrun.Stats {
	stats := testrun.NewStats(t)
	output := testrun.Run(t, testrun.Command{
		Args: append([]string{testrun.Conda(t, "python") + "/bin/python", "-B", "-m", "pytest", "--quiet", "-c", "../pyproject.toml"}, args...),
		Dir:  filepath.Join(testrun.Root(t), "python", "tests"),
		Env: append(env, stats.Env(), fmt.Sprintf("ODL_SIM_HOST=python%d", os.Getpid()),
			"PYTHONPATH="+testrun.Built(t, "lib/python3/dist-packages"), "ODL_COMMAND="+testrun.Built(t, "bin/odl")),
	})
	require.Regexp(t, `(?m)^\d+ passed(, \d+ deselected)? in `, output)
	return stats
}

func TestConnections(t *testing.T) {
	const longestArray = 256 << 20
	pytest(t, []string{"ODL_LINK=shm"}, "test_connection.py").RequireBytes("shm", longestArray)
	stats := pytest(t, []string{"ODL_LINK=sim", lossy}, "test_connection.py")
	stats.RequireBytes("sim", longestArray)
	stats.RequireRetransmits("sim")
}

func TestTheBridgeOverODL(t *testing.T) {
	const longestArray = 40 << 20
	stats := pytest(t, []string{"ODL_LINK=sim", lossy}, "test_bridge.py", "-k", "not tcp")
	stats.RequireBytes("sim", 2*longestArray)
	stats.RequireRetransmits("sim")
}

func TestTheBridgeOverTCP(t *testing.T) {
	stats := pytest(t, []string{"ODL_LINK=sim"}, "test_bridge.py", "-k", "tcp")
	require.Zero(t, stats.Totals().Links["sim"].RxPayload)
}

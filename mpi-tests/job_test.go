// Package mpitests runs mpicheck and other people's programs over odl with each MPI that we support.
package mpitests

import (
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
	"odl/mpi-tests/mpijob"
)

// mpi is an installation. Its name is that of its mpicheck's directory, and of its conda-forge
// environment if it has one.
type mpi struct {
	name   string
	debian string // the launcher, for Debian's
}

var (
	openMPI4 = mpi{"openmpi4", "mpirun.openmpi"} // libfabric 1.17, UCX 1.13
	mpich4   = mpi{"mpich4", "mpiexec.mpich"}    // no libfabric, UCX 1.13
	openMPI5 = mpi{name: "openmpi5"}             // libfabric 2, UCX 1.22
	mpich5   = mpi{name: "mpich"}                // libfabric 2, UCX 1.22
	mpich43  = mpi{name: "mpich43"}              // libfabric 2, UCX 1.22
	mpich41  = mpi{name: "mpich41"}              // libfabric built in, no UCX
	mvapich  = mpi{name: "mvapich"}              // its own libfabric 2
	intelMPI = mpi{name: "impi"}                 // its own libfabric, no UCX

	withLibfabric = []mpi{openMPI4, openMPI5, mpich5}
	withUCX       = []mpi{openMPI4, mpich4, openMPI5, mpich5}
)

func forEach(t *testing.T, mpis []mpi, test func(*testing.T, mpi)) {
	for _, m := range mpis {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

func (m mpi) launcher(t *testing.T) mpijob.Launcher {
	var path string
	if m.debian != "" {
		path = testrun.Tool(t, m.debian)
	} else {
		path = filepath.Join(testrun.Conda(t, m.name), "bin", "mpiexec")
	}
	launcher, err := mpijob.NewLauncher(t.Context(), path)
	require.NoError(t, err)
	return launcher
}

func (m mpi) mpicheck(t *testing.T, args ...string) []string {
	return append([]string{testrun.Built(t, "test/mpi/"+m.name+"/mpicheck")}, args...)
}

// odlRun leaves the choice of a front to odl if via is empty.
func odlRun(t *testing.T, via string, command ...string) []string {
	run := []string{testrun.Built(t, "bin/odl"), "run"}
	if via != "" {
		run = append(run, "--via", via)
	}
	return append(append(run, "--"), command...)
}

// network is how the ranks of a job are joined.
type network struct {
	name         string
	env          []string
	pretendHosts int
	lossy        bool
	// hops, if not 0, is the length of the longest route when the job ends.
	hops int
}

var (
	shm      = network{name: "shm", env: []string{"ODL_LINK=shm"}}
	sim      = network{name: "sim", env: []string{"ODL_LINK=sim"}}
	twoHosts = network{name: "two-hosts", pretendHosts: 2}
	lossySim = network{name: "lossy", lossy: true, env: []string{"ODL_LINK=sim", "ODL_SIM=loss=0.03,dup=0.02,reorder=0.02,seed=1"}}
)

// requireTraffic proves from the counters that a job's payload took this network.
func (n network) requireTraffic(t *testing.T, stats testrun.Stats, ranks int, payload uint64) {
	totals := stats.Totals()
	require.Equal(t, ranks, totals.Processes)
	switch {
	case n.pretendHosts > 0:
		stats.RequireBytes("sim", payload/4)
		if ranks > n.pretendHosts {
			stats.RequireBytes("shm", payload/16)
		}
		require.GreaterOrEqual(t, totals.Links["sim"].RxBytes+totals.Links["shm"].RxBytes, payload)
	case n.name == shm.name:
		stats.RequireBytes("shm", payload)
		require.NotContains(t, totals.Links, "sim")
	default:
		stats.RequireBytes("sim", payload)
	}
	if n.hops > 0 {
		require.Equal(t, n.hops, totals.Hops)
	}
	if n.lossy {
		stats.RequireRetransmits("sim")
	}
}

// check is a run of mpicheck.
type check struct {
	mpi      mpi
	via      string
	network  network
	ranks    int
	bind     bool
	env      []string
	options  []string
	deadline time.Duration
}

func (c check) run(t *testing.T, suites ...string) {
	launcher, stats := c.mpi.launcher(t), testrun.NewStats(t)
	program := append(c.mpi.mpicheck(t, c.options...), suites...)
	job := mpijob.Job{Ranks: mpijob.Ranks(c.ranks, c.network.pretendHosts, program...), Bind: c.bind}
	output := testrun.Run(t, testrun.Command{
		Args:     odlRun(t, c.via, launcher.Command(job)...),
		Env:      append(append([]string{stats.Env()}, c.network.env...), c.env...),
		Deadline: c.deadline,
	})
	c.network.requireTraffic(t, stats, c.ranks, checkedBytes(t, output, suites...))
}

// checkedBytes requires that the suites passed, and sums the bytes that went between ranks.
func checkedBytes(t *testing.T, output string, suites ...string) (sum uint64) {
	for _, suite := range suites {
		found := regexp.MustCompile(`ok ` + suite + `: ([1-9]\d*) bytes`).FindStringSubmatch(output)
		require.NotNil(t, found, "%s did not pass:\n%s", suite, output)
		count, err := strconv.ParseUint(found[1], 10, 64)
		require.NoError(t, err)
		sum += count
	}
	return sum
}

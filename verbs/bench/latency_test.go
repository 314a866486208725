// Package bench_test compares perftest's latencies over sim with peers measured in the same run.
// `make bench-verbs` runs it.
package bench_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"odl/internal/testrun"
	"odl/mpi-tests/mpijob"
	"odl/verbs/internal/pairtest"
)

func twoCores(b *testing.B) (cores []string) {
	var allowed unix.CPUSet
	require.NoError(b, unix.SchedGetaffinity(0, &allowed))
	require.GreaterOrEqual(b, allowed.Count(), 2, "the benchmark needs two cores")
	for cpu := 0; len(cores) < 2; cpu++ {
		if allowed.IsSet(cpu) {
			cores = append(cores, strconv.Itoa(cpu))
		}
	}
	return cores
}

func figure(b *testing.B, pattern, output string) float64 {
	found := regexp.MustCompile(pattern).FindStringSubmatch(output)
	require.NotNil(b, found, "no figure in:\n%s", output)
	value, err := strconv.ParseFloat(found[1], 64)
	require.NoError(b, err)
	return value
}

// perftest returns the median one-way latency of 8 bytes, with each end on a core of its own.
func perftest(b *testing.B, program string, count uint64) float64 {
	s, cores := pairtest.New(b, ""), twoCores(b)
	line := fmt.Sprintf(" %s -F -s 8 -n %d -p PORT", program, count)
	_, said := s.Pair(pairtest.FreePort(b, "127.0.0.1"), "taskset -c "+cores[0]+line, "taskset -c "+cores[1]+line+" ADDR")
	s.Stats.RequireBytes("sim", 2*8*count)
	return figure(b, `(?m)^ 8 +\d+ +[\d.]+ +[\d.]+ +([\d.]+)`, said)
}

func futexWakeUp(b *testing.B) float64 {
	args := append([]string{testrun.Built(b, "test/verbs/wakeup")}, twoCores(b)...)
	return figure(b, `([\d.]+)`, testrun.Run(b, testrun.Command{Args: args}))
}

func mpiOverTCP(b *testing.B) float64 {
	mpich := testrun.Conda(b, "mpich")
	launcher, err := mpijob.NewLauncher(b.Context(), filepath.Join(mpich, "bin/mpiexec"))
	require.NoError(b, err)
	ranks := mpijob.Ranks(2, 1, "env", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo", "MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1",
		"LD_LIBRARY_PATH="+testrun.Built(b, "osu")+":"+filepath.Join(mpich, "lib"),
		testrun.Built(b, "osu/mpi/pt2pt/osu_latency"), "-m", "8:8", "-i", "20000")
	return figure(b, `(?m)^8 +([\d.]+)`, testrun.Run(b, testrun.Command{Args: launcher.Command(mpijob.Job{Ranks: ranks, Bind: true})}))
}

// compare reports the medians of interleaved rounds, and their ratio.
func compare(b *testing.B, program string, count uint64, peerName string, peer func(*testing.B) float64) {
	var ours, theirs []float64
	for b.Loop() {
		ours, theirs = append(ours, perftest(b, program, count)), append(theirs, peer(b))
	}
	median := func(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "us("+program+",sim)")
	b.ReportMetric(median(theirs), "us("+peerName+")")
	b.ReportMetric(median(ours)/median(theirs), "ratio")
}

func BenchmarkWriteLatency(b *testing.B) {
	compare(b, "ib_write_lat", 2000, "futex-wake-up", futexWakeUp)
}

func BenchmarkSendLatency(b *testing.B) { compare(b, "ib_send_lat", 50000, "MPI,tcp", mpiOverTCP) }

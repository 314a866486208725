package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

func selectOne(t *testing.T, o options) *test {
	tests, err := selectTests(o)
	require.NoError(t, err)
	require.Len(t, tests, 1)
	return &tests[0]
}

func TestSelection(t *testing.T) {
	chosen := selectOne(t, options{tests: "BW", links: "sim, rails", sizes: "4k:16K,8"})
	assert.Equal(t, []int{8, 4096, 8192, 16384}, chosen.sizes)
	assert.Len(t, chosen.setups(), 4)

	for complaint, o := range map[string]options{
		`"pingpong" is not one of`: {tests: "pingpong"},
		`"1m:8" runs backwards`:    {sizes: "1M:8"},
		"-headline has none":       {tests: "init", headline: true},
		"need -hosts":              {links: "tb"},
	} {
		_, err := selectTests(o)
		assert.ErrorContains(t, err, complaint)
	}
}

func TestParseTakesTheRightColumn(t *testing.T) {
	rate := selectOne(t, options{tests: "mbw_mr"})
	const output = "# Size  MB/s  Messages/s\n8      0.45   56811.51\n16     1.99  124332.39\n"
	measured, err := parse(rate, odlSHM, batch{sizes: []int{8, 16}}, output)
	require.NoError(t, err)
	assert.Equal(t, map[int]float64{8: 56811.51, 16: 124332.39}, measured.figures)

	_, err = parse(rate, odlSHM, batch{sizes: []int{1}}, output)
	assert.ErrorContains(t, err, "no figure for size 1")
}

func TestARowComparesMediansWithTheBestPeer(t *testing.T) {
	for name, want := range map[string]struct {
		peer    string
		ratio   float64
		verdict string
	}{
		"latency": {"libfabric shm", 1.5, "at most 1x: MISSED"},
		"bw":      {"UCX sm", 0.75, "at least 1.5x: MISSED"},
	} {
		chosen := selectOne(t, options{tests: name, links: "shm"})
		size, measured := chosen.sizes[0], samples{}
		for i, figures := range [][]float64{{3, 100, 1}, {2, 2, 2}, {4, 5, 0.1}} {
			for _, figure := range figures {
				measured.add(chosen, chosen.setups()[i], outcome{figures: map[int]float64{size: figure}})
			}
		}
		r, ok := newRow(chosen, chosen.comparisons[0], size, measured)
		require.True(t, ok)
		assert.Equal(t, want.peer, r.Peers[0].Setup)
		assert.InDelta(t, want.ratio, r.Ratio, 1e-9)
		assert.Equal(t, want.verdict, r.verdict())
	}
}

func TestACliffIsNamedAndPlotted(t *testing.T) {
	chosen := selectOne(t, options{tests: "latency_sweep", links: "sim"})
	measured := samples{}
	for _, size := range chosen.sizes {
		figure := 1 + float64(size)/1e4
		measured.add(chosen, ofiTCP, outcome{figures: map[int]float64{size: figure}})
		if size >= 4096 {
			figure *= 5
		}
		measured.add(chosen, odlSim, outcome{figures: map[int]float64{size: figure}})
	}
	dir := t.TempDir()
	require.NoError(t, newReport(&runner{}, []test{*chosen}, measured).save(dir))
	table, err := os.ReadFile(filepath.Join(dir, "table.md"))
	require.NoError(t, err)
	assert.Contains(t, string(table), "the steepest doubling, to 4KiB, takes 5.85x")
	assert.FileExists(t, filepath.Join(dir, "latency_sweep.png"))
}

func TestARunThatBypassedODLIsRefused(t *testing.T) {
	chosen := selectOne(t, options{tests: "bw", links: "sim"})
	stats, r := t.TempDir(), &runner{}
	counters := []byte(`{"links": {"sim": {"tx_bytes": 9000, "rx_bytes": 9000, "rx_payload_bytes": 512, "rx_operation_frames": 64}}}`)
	require.NoError(t, os.WriteFile(filepath.Join(stats, "odl-1.json"), counters, 0o644))
	assert.NoError(t, r.checkCounters(chosen, odlSim, batch{[]int{8}, 1, 64}, stats))
	assert.Error(t, r.checkCounters(chosen, odlSim, batch{[]int{16}, 1, 64}, stats), "headers are no payload")
	assert.Error(t, r.checkCounters(chosen, odlSHM, batch{[]int{8}, 1, 64}, stats))
	assert.ErrorContains(t, r.checkCounters(chosen, ofiTCP, batch{[]int{8}, 1, 64}, stats), "the peer's traffic on sim")
}

func TestTheHeadlineRowsComeLastWithTheirConditions(t *testing.T) {
	tests, err := selectTests(options{tests: "ofi_sleep,bibw", links: "sim"})
	require.NoError(t, err)
	measured := samples{}
	for _, chosen := range tests {
		for i, s := range chosen.setups() {
			for _, handOff := range []float64{20, 250, 30} {
				result := outcome{figures: map[int]float64{chosen.sizes[0]: float64(10 + i)}, handOff: handOff}
				if chosen.toolOf(s).isPair() {
					result.sleeps = &sleeps{float64(i), 3}
				}
				measured.add(&chosen, s, result)
			}
		}
	}
	lines := strings.Split(strings.TrimSpace(newReport(&runner{}, tests, measured).table()), "\n")
	assert.Equal(t, "| ofi_sleep | 8B | odl sim | 10.00 | blocking TCP, sockperf | 11.00 | us | 0.91x | at most 1x: met | 30 (20-250) | 0.00 (3.00) | 1.00 (3.00) |",
		strings.Join(strings.Fields(lines[len(lines)-1]), " "))
}

func TestSockperfIsRead(t *testing.T) {
	const output = `sockperf: [Total Run] RunTime=1.000 sec; Warm up time=400 msec; SentMessages=2023; ReceivedMessages=2022
sockperf: [Valid Duration] RunTime=0.092 sec; SentMessages=240; ReceivedMessages=240
sockperf: ---> percentile 75.000 =   20.769
sockperf: ---> percentile 50.000 =   18.980
`
	b := batch{small, 5, 1}
	measured, err := parse(selectOne(t, options{tests: "verbs_sleep"}), sockperfTCP, b, output)
	require.NoError(t, err)
	assert.Equal(t, 18.98, measured.figures[8])
	assert.Equal(t, 2022.0, roundTrips(b, output))
}

func TestAMissingToolLeavesOutOnlyItsSetup(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	tests, err := selectTests(options{tests: "verbs_sleep,ofi_sleep"})
	require.NoError(t, err)
	tests = withoutSetups(tests, (&runner{cores: []int{0, 1}}).leavesOut)
	require.Len(t, tests, 1)
	assert.Equal(t, []setup{odlSim, blockingTCP}, tests[0].setups())
}

// Every row that needs no OSU is run for a few iterations. A run checks its data and odl's counters.
func TestTheRowsRun(t *testing.T) {
	testrun.Tool(t, "ib_send_lat")
	testrun.Tool(t, crowdMPIRun)
	o := options{
		tests: "verbs_sleep,ofi_wake,stream_wake,allreduce_16,alltoall_16,exchange,incast_fairness,incast_resends", sizes: "4k", quick: true, effort: 0.01, timeout: 3 * time.Minute,
		build: filepath.Dir(testrun.Built(t, "bin")),
	}
	tests, err := selectTests(o)
	require.NoError(t, err)
	r, err := newRunner(t.Context(), o, tests)
	require.NoError(t, err)
	if len(r.cores) < 2 {
		t.Skip("the benchmark needs two cores")
	}

	run := func(chosen *test, s setup) {
		t.Run(chosen.name+"/"+s.name, func(t *testing.T) {
			b := r.batches(chosen)[0]
			measured, err := r.run(t.Context(), chosen, s, b)
			require.NoError(t, err)
			assert.Positive(t, measured.figures[b.sizes[0]])
			assert.Equal(t, chosen.toolOf(s).isPair() && chosen.toolOf(s).style != byteStream, measured.sleeps != nil)
		})
	}
	for _, chosen := range withoutSetups(tests, r.leavesOut) {
		for _, s := range chosen.setups() {
			run(&chosen, s)
		}
	}
	run(selectOne(t, options{tests: "bw", links: "ring"}), bareRing)
	for _, c := range languages {
		run(selectOne(t, options{tests: "bw", links: c.link}), c.subject)
	}
}

func TestTheMainThreadsSleepsAreCounted(t *testing.T) {
	ended, err := runProcess(t.Context(), []string{"sleep", "0.5"})
	require.NoError(t, err)
	assert.Positive(t, ended.sleeps.Callers)
	assert.Positive(t, ended.sleeps.AllThreads)

	ended, err = runProcess(t.Context(), []string{"echo", "sleeps: 7 9"})
	require.NoError(t, err)
	assert.Equal(t, sleeps{7, 9}, ended.sleeps)
}

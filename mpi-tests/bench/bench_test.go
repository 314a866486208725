package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
		"need -hosts":              {links: "tb"},
	} {
		_, err := selectTests(o)
		assert.ErrorContains(t, err, complaint)
	}
}

func TestParseTakesTheRightColumn(t *testing.T) {
	rate := selectOne(t, options{tests: "mbw_mr"})
	const output = "# Size  MB/s  Messages/s\n8      0.45   56811.51\n16     1.99  124332.39\n"
	measured, err := parse(rate, batch{sizes: []int{8, 16}}, output)
	require.NoError(t, err)
	assert.Equal(t, map[int]float64{8: 56811.51, 16: 124332.39}, measured.figures)

	_, err = parse(rate, batch{sizes: []int{1}}, output)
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
	stats := t.TempDir()
	counters := []byte(`{"links": {"sim": {"tx_bytes": 900, "rx_bytes": 900}}}`)
	require.NoError(t, os.WriteFile(filepath.Join(stats, "odl-1.json"), counters, 0o644))
	assert.NoError(t, checkCounters(chosen, odlSim, batch{[]int{8}, 1, 64}, stats))
	assert.Error(t, checkCounters(chosen, odlSim, batch{[]int{1 << 20}, 1, 64}, stats))
	assert.Error(t, checkCounters(chosen, odlSHM, batch{[]int{8}, 1, 64}, stats))
}

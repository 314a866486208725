package linktest

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSpellings(t *testing.T) {
	sizes, err := ParseSizes("64, 4k/4K,1 MiB ,1g,3:20")
	require.NoError(t, err)
	assert.Equal(t, []int{64, 4096, 4096, 1 << 20, 1 << 30, 3, 6, 12}, sizes)

	tests, err := ParseTests("BW, lat,lat-load,mimo")
	require.NoError(t, err)
	assert.Equal(t, []Test{Bandwidth, Latency, LatencyLoad, MIMO}, tests)

	for text, want := range map[string]time.Duration{"10": 10 * time.Second, ".5": time.Second / 2, "2 M": 2 * time.Minute} {
		got, err := ParseDuration(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func TestRefusals(t *testing.T) {
	for _, list := range []string{"", "0", "-1", "4x", "2G", "1e30", "nan", "64,", "8:4", "1:1G,1:1G,1:1G"} {
		_, err := ParseSizes(list)
		assert.Error(t, err, list)
	}
	for _, text := range []string{"", "0", "-1", "inf", "soon"} {
		_, err := ParseDuration(text)
		assert.Error(t, err, text)
	}
	_, err := Plan([]Test{MIMO}, []int{1 << 28}, Trial{Streams: 4, Bidirectional: true, Duration: time.Second})
	assert.ErrorContains(t, err, "makes 2GiB, and the limit is 1GiB")
}

func FuzzParseSizes(f *testing.F) {
	f.Add("64,4K/1M:8M")
	f.Fuzz(func(t *testing.T, list string) {
		sizes, _ := ParseSizes(list)
		require.LessOrEqual(t, len(sizes), MaxSizes)
		for _, size := range sizes {
			require.True(t, size >= 1 && size <= MaxBytes, size)
		}
	})
}

// FuzzRequest checks that no trial that a server accepts can take more than the limits allow.
func FuzzRequest(f *testing.F) {
	f.Add(`{"Test":"mimo","Size":4096,"Duration":1,"Streams":64,"Bidirectional":true}`)
	f.Add(`{"Test":"latency-load","Size":1,"Iterations":1,"LoadSize":9223372036854775807}`)
	f.Fuzz(func(t *testing.T, text string) {
		var trial Trial
		if json.Unmarshal([]byte(text), &trial) != nil || trial.Check() != nil {
			return
		}
		require.LessOrEqual(t, len(trial.flows()), 2*MaxStreams)
		for _, f := range trial.flows() {
			require.True(t, f.size >= 1 && f.size <= MaxBytes, f.size)
		}
	})
}

package linktest

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// RoundTrip summarises round-trip times, in microseconds.
type RoundTrip struct {
	Min    float64 `json:"min"`
	P50    float64 `json:"p50"`
	P90    float64 `json:"p90"`
	P99    float64 `json:"p99"`
	P999   float64 `json:"p99_9"`
	Max    float64 `json:"max"`
	Mean   float64 `json:"mean"`
	StdDev float64 `json:"stddev"`
	// Jitter is the mean difference between one round trip and the next.
	Jitter float64 `json:"jitter"`
}

// times collects round trips, to three significant digits.
type times struct {
	histogram     *hdrhistogram.Histogram
	last, changes time.Duration
}

func newTimes() *times { return &times{histogram: hdrhistogram.New(1, int64(MaxDuration), 3)} }

func (t *times) add(trip time.Duration) error {
	if t.histogram.TotalCount() > 0 {
		t.changes += (trip - t.last).Abs()
	}
	t.last = trip
	return t.histogram.RecordValue(int64(trip))
}

func (t *times) summary() *RoundTrip {
	const micro = float64(time.Microsecond)
	h := t.histogram
	at := func(percent float64) float64 { return float64(h.ValueAtPercentile(percent)) / micro }
	return &RoundTrip{
		Min: float64(h.Min()) / micro, P50: at(50), P90: at(90), P99: at(99), P999: at(99.9),
		Max: float64(h.Max()) / micro, Mean: h.Mean() / micro, StdDev: h.StdDev() / micro,
		Jitter: float64(t.changes) / float64(max(h.TotalCount()-1, 1)) / micro,
	}
}

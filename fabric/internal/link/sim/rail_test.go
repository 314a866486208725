package sim

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/wire"
)

type recorder struct {
	Ring
	last time.Duration
}

func (r *recorder) PushAt(_ []byte, due time.Duration) { r.last = due }
func (r *recorder) Flush()                             {}

func TestSendersShareTheRateAndPausesAreFree(t *testing.T) {
	const perFrame = wire.FrameSize * time.Nanosecond
	var busy atomic.Int64
	var ring recorder
	faults, frame := &Faults{Rate: 8e9}, make([]byte, wire.FrameSize)
	a, b := NewRail(&ring, faults, 0, 0, 0, &busy), NewRail(&ring, faults, 0, 1, 0, &busy)
	for range 10 {
		for _, r := range []*Rail{a, b} {
			r.Push(frame, time.Second)
			r.Push(frame, time.Second)
			r.Flush()
		}
	}
	require.Equal(t, time.Second+40*perFrame, ring.last)

	a.Push(frame, 2*time.Second)
	b.Push(frame, 3*time.Second)
	b.Flush()
	a.Push(frame, 3*time.Second)
	a.Flush()
	require.LessOrEqual(t, time.Duration(busy.Load()), 3*time.Second+3*perFrame)
}

package progress

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// spinning is a caller that wants to yield every step, on counts that grow by themselves.
type spinning struct {
	watch  siblingWatch
	now    time.Duration
	counts switches
}

// yieldShare spins for a second, and returns the share of yields that were allowed.
func (s *spinning) yieldShare(eachStep func(step int)) float64 {
	const steps = 10_000
	allowed := 0
	for step := range steps {
		s.now += time.Second / steps
		s.counts.caller++
		eachStep(step)
		if s.watch.allowsYield(s.now, func() switches { return s.counts }) {
			allowed++
		}
	}
	return float64(allowed) / steps
}

func newSpinning() *spinning { return &spinning{now: time.Hour, counts: switches{thread: 1}} }

func TestACallerAlwaysYieldsIfItsSiblingsMostlySleep(t *testing.T) {
	s := newSpinning()
	assert.InDelta(t, 1, s.yieldShare(func(step int) {
		if step%20 == 0 {
			s.counts.siblings++
		}
	}), 0)
}

func TestAStalledCallerStopsYieldingWhileASiblingWantsTheCore(t *testing.T) {
	s := newSpinning()
	assert.Less(t, s.yieldShare(func(int) { s.counts.siblings++ }), 0.01)
	assert.InDelta(t, 0.75, s.yieldShare(func(int) {}), 0.01, "the verdict lapses")
}

// The frames may be for neither thread, so they must not keep the sibling from its lock.
func TestYieldsOnlyPauseWhileFramesMove(t *testing.T) {
	s := newSpinning()
	assert.InDelta(t, 7.0/8, s.yieldShare(func(int) {
		s.counts.siblings++
		s.watch.idleSince.Store(int64(s.now))
	}), 0.02)
}

func TestTwoThreadsThatBothYieldCompete(t *testing.T) {
	s := newSpinning()
	assert.Less(t, s.yieldShare(func(step int) { s.counts.thread = 1 + step/100%2 }), 0.02)
}

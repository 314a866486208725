package netconn

// A caller that must wait polls the endpoint for a while, and then sleeps.

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// How long a caller polls before it sleeps. A long piece takes longer than an answer.
	spinTime     = 100 * time.Microsecond
	longSpinTime = 5 * time.Millisecond
	// yieldTime is how often a caller that polls lets other goroutines run. The peer may be one of them.
	yieldTime = 500 * time.Microsecond
)

// waiter is where one caller at a time waits for something to change.
type waiter struct {
	woken, asleep atomic.Bool
	bell          chan struct{}
	timer         *time.Timer
}

// wake ends the wait that is in progress, or else the next one. It needs no lock.
func (w *waiter) wake() {
	w.woken.Store(true)
	if w.asleep.Load() {
		select {
		case w.bell <- struct{}{}:
		default:
		}
	}
}

// earliest returns the earlier of two times, of which the zero time is never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func hasPassed(t time.Time) bool { return !t.IsZero() && time.Until(t) <= 0 }

// wait unlocks the station until a wake, or until a time unless that is zero. It may return early.
func (s *station) wait(w *waiter, until time.Time) {
	if !s.spinning && !w.woken.Load() {
		s.spin(w, until)
	}
	if !w.woken.Swap(false) {
		s.eagerSleepers++
		s.sleep(w, until)
		s.eagerSleepers--
	}
}

// spin polls the endpoint. One caller at a time does, and it works for all.
func (s *station) spin(w *waiter, until time.Time) {
	s.spinning = true
	start := time.Now()
	for limit := spinTime; ; limit += spinTime {
		s.Unlock()
		if limit%yieldTime == 0 {
			runtime.Gosched()
		}
		for s.Poll(); !w.woken.Load() && time.Since(start) < limit; {
			s.Poll()
		}
		s.Lock()
		if w.woken.Load() || !s.Transferring() || limit >= longSpinTime || hasPassed(until) {
			break
		}
	}
	s.spinning, s.polled = false, true
}

// sleep is wait without the polling. Unless the caller counts among eagerSleepers, what it waits for
// may be noticed a few milliseconds late.
func (s *station) sleep(w *waiter, until time.Time) {
	if s.broken && until.IsZero() {
		return
	}
	if w.bell == nil {
		w.bell, w.timer = make(chan struct{}, 1), time.NewTimer(0)
		w.timer.Stop()
	}
	if !until.IsZero() {
		w.timer.Reset(time.Until(until))
		defer w.timer.Stop()
	}
	s.sleepers[w] = struct{}{}
	s.Unlock()
	w.asleep.Store(true)
	if !w.woken.Load() {
		select {
		case <-w.bell:
		case <-w.timer.C:
		}
	}
	w.asleep.Store(false)
	s.Lock()
	w.woken.Store(false)
	delete(s.sleepers, w)
}

// handOverProgress has the core's thread take over at once if callers sleep and none polls.
func (s *station) handOverProgress() {
	if s.polled && !s.spinning && s.eagerSleepers > 0 && !s.broken {
		s.polled = false
		s.Core().Idle()
	}
}

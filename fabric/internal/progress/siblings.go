package progress

// A caller may poll with a spin lock of its own held, as UCX does. If it lost its core only by yielding,
// it would always lose it with that lock held, and a thread that spins for the lock on the same core
// would never get it. So while other threads of the program compete for a core, we leave some yields
// out. The kernel then preempts the caller at any point, as it does over a card.

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// countEvery is the least time between two readings of the kernel's counts.
	countEvery = 4 * time.Millisecond
	// Siblings compete if they lose a core once for every callerShare times that the caller does.
	// A verdict needs callerSwitches of the caller's, and holds for verdictLife.
	callerShare    = 4
	callerSwitches = 2 * callerShare
	verdictLife    = 250 * time.Millisecond
	// Siblings that poll too need our yields while frames move. So yields stop when none has moved
	// for stall, and otherwise only for one pause in pauseEvery, which outlasts a time slice.
	stall      = 4 * time.Millisecond
	pause      = 16 * time.Millisecond
	pauseEvery = 8 * pause
)

// switches counts how often threads have lost a core that they still wanted, by a yield or by preemption.
// Threads that mostly sleep, as those of Go's runtime do, add next to nothing.
type switches struct {
	// thread is the caller's id. The siblings are all others but the progress thread.
	thread           int
	caller, siblings int64
}

// siblingWatch says when the process's threads may yield. Its times are those of clock.Monotonic.
type siblingWatch struct {
	// idleSince is when a caller last began to spin, after a frame had moved.
	idleSince    atomic.Int64
	competeUntil atomic.Int64
	countAt      atomic.Int64

	mu sync.Mutex
	// last is the count that the last verdict was based on.
	last switches
}

var siblings siblingWatch

func (w *siblingWatch) allowsYield(now time.Duration, count func() switches) bool {
	if int64(now) >= w.countAt.Load() && w.mu.TryLock() {
		w.countAt.Store(int64(now + countEvery))
		if w.compete(count()) {
			w.competeUntil.Store(int64(now + verdictLife))
		}
		w.mu.Unlock()
	}
	if int64(now) >= w.competeUntil.Load() {
		return true
	}
	return now-time.Duration(w.idleSince.Load()) < stall && now%pauseEvery >= pause
}

func (w *siblingWatch) compete(now switches) bool {
	last := w.last
	if now.thread != last.thread {
		// Two threads' counts cannot be compared, but both of them spin.
		w.last = now
		return last.thread != 0
	}
	if now.caller-last.caller < callerSwitches {
		return false
	}
	w.last = now
	return (now.siblings-last.siblings)*callerShare >= now.caller-last.caller
}

// progressSwitches is the progress thread's own count, which it keeps up to date.
var progressSwitches atomic.Int64

func countSwitches() switches {
	caller := involuntarySwitches(unix.RUSAGE_THREAD)
	return switches{unix.Gettid(), caller, involuntarySwitches(unix.RUSAGE_SELF) - caller - progressSwitches.Load()}
}

func involuntarySwitches(who int) int64 {
	var usage unix.Rusage
	_ = unix.Getrusage(who, &usage) // it fails only for a bad argument
	return usage.Nivcsw
}

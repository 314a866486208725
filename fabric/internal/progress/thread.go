package progress

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/clock"
	"odl/internal/fault"
)

// progressThread is the one thread that works for a process's endpoints while the program does not.
type progressThread struct {
	hub *Hub
	// drivers finds an endpoint by its poller's number.
	drivers sync.Map
	// due holds the endpoints that have an event, or that asked for another turn at once.
	due []*Driver
	// retries has the timer for endpoints that were locked.
	retries *Poller
	// countAt is when progressSwitches is next brought up to date.
	countAt time.Duration
}

var thread struct {
	sync.Mutex
	*progressThread
}

// NewPoller starts the thread if need be, and returns an endpoint's share of its hub.
func NewPoller() (*Poller, error) {
	thread.Lock()
	defer thread.Unlock()
	if thread.progressThread == nil {
		hub, err := NewHub()
		if err != nil {
			return nil, err
		}
		retries, err := hub.NewPoller()
		if err != nil {
			hub.Close()
			return nil, err
		}
		thread.progressThread = &progressThread{hub: hub, retries: retries}
		go thread.run()
	}
	return thread.hub.NewPoller()
}

func (t *progressThread) run() {
	runtime.LockOSThread()
	fault.MakeRoom()
	shortenSlice()
	const firstRetry = 10 * time.Microsecond
	take, sleep, retry := t.take, true, firstRetry
	for {
		t.hub.Wait(sleep, take)
		fault.BeginTurn()
		t.due = slices.DeleteFunc(t.due, func(d *Driver) bool {
			next := d.visit()
			d.due = next == noRest || next == untilRetry
			return !d.due
		})
		sleep = !slices.ContainsFunc(t.due, func(d *Driver) bool { return d.resting == noRest })
		if sleep && len(t.due) > 0 {
			t.retries.WakeAt(clock.Monotonic() + retry)
			retry = min(retry+retry/4, Tick)
		} else {
			retry = firstRetry
		}
		if now := clock.Monotonic(); now >= t.countAt {
			t.countAt = now + time.Millisecond
			progressSwitches.Store(involuntarySwitches(unix.RUSAGE_THREAD))
		}
	}
}

func (t *progressThread) take(event Event) {
	if found, ok := t.drivers.Load(event.Poller); ok {
		d := found.(*Driver)
		if !d.due {
			d.due, t.due = true, append(t.due, d)
		}
		d.poller.Note(event)
	}
}

// shortenSlice lets this thread preempt a rank that spins on the same core. From Linux 6.12 on, a
// waking thread does so only if it asks for a shorter time slice; older kernels ignore the request.
func shortenSlice() {
	if attr, err := unix.SchedGetAttr(0, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(100 * time.Microsecond)
		_ = unix.SchedSetAttr(0, attr, 0)
	}
}

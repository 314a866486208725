package progress

// What the progress thread does for one endpoint.

import (
	"odl/fabric/internal/clock"
	"odl/fabric/internal/ring"
)

// rest says how long the progress thread may sleep.
type rest int

const (
	untilWoken rest = iota
	untilTick
	noRest
	// untilRetry means that the endpoint was locked.
	untilRetry
)

// Start hands the endpoint to the progress thread, with a poller from NewPoller.
func (d *Driver) Start(poller *Poller) {
	d.poller, d.stopped, d.wakeAt = poller, make(chan struct{}), clock.Never
	d.armed = ring.WakeAlways
	d.engine.Arm(d.armed)
	thread.drivers.Store(poller.Number, d)
	poller.Start()
}

// Stop returns once the thread has let go of an engine that is closed. The lock must not be held.
func (d *Driver) Stop() {
	d.poller.WakeAt(0)
	<-d.stopped
	d.poller.Close()
}

// visit is called for an event, or because the last visit left no time to rest.
func (d *Driver) visit() rest {
	stillPolling := d.poller.TakeWatchdog() && d.resting == untilTick && d.StillPolls()
	if !stillPolling {
		d.resting = d.lockedTurn()
	}
	if d.resting == untilTick {
		d.poller.SetWatchdog(clock.Monotonic() + Tick)
	}
	return d.resting
}

// lockedTurn does not wait for the lock, whose holder may be stuck in a signal handler.
func (d *Driver) lockedTurn() (next rest) {
	if !d.TryLock() {
		return untilRetry
	}
	defer func() {
		if cause := recover(); cause != nil {
			d.engine.BreakDown(cause)
			next = noRest // to find the engine closed
		}
		d.Unlock()
	}()
	if d.engine.IsClosed() {
		d.letGo()
		return untilWoken
	}
	d.poller.Dispatch()
	return d.takeTurn()
}

func (d *Driver) letGo() {
	d.WakeSleeper()
	d.closeSleeper()
	thread.drivers.Delete(d.poller.Number)
	close(d.stopped)
}

func (d *Driver) takeTurn() rest {
	if d.armed == ring.WakeSleeper && d.clock.Read() >= d.sleeper.handBackAt {
		d.armed = ring.WakeAlways
	}
	if d.sleepy > 0 || d.sleeperHasDoorbells() || !d.hasPolled() {
		if !d.sleeperHasDoorbells() {
			d.armed = ring.WakeAlways
		}
		if d.passInBackground() || !d.fallAsleep() {
			return noRest
		}
		return untilWoken
	}
	if d.armed == ring.WakeAlways {
		d.disarm()
	}
	if d.armed == ring.WakeUrgent {
		d.passInBackground()
	}
	if d.engine.Arm(d.armed) <= d.clock.Now && d.armed == ring.WakeUrgent {
		return noRest
	}
	return untilTick
}

// IsInBackground reports whether the progress thread is making the current pass.
func (d *Driver) IsInBackground() bool { return d.isInBackground }

func (d *Driver) passInBackground() (moved bool) {
	before := d.OneSidedFrames
	d.isInBackground = true
	moved = d.engine.Pass()
	d.isInBackground = false
	if d.OneSidedFrames != before {
		d.noteUnattended()
	}
	return moved
}

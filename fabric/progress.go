package fabric

// What moves an endpoint's frames. Package progress decides which thread does so, and when.

import (
	"slices"
	"time"

	"odl/fabric/internal/ring"
	"odl/internal/shortcut"
)

// Progress moves frames once, without blocking, and reports whether anything completed. A caller
// that keeps finding nothing is made to yield its core.
func (e *Endpoint) Progress() bool {
	completed, yield, peers := e.poll()
	if yield {
		e.driver.Yield(peers)
	}
	return completed
}

func (e *Endpoint) poll() (completed, yield bool, peers int) {
	e.lock()
	defer e.unlock()
	if !e.closed {
		completed, yield = e.driver.Poll()
	}
	return completed, yield, len(e.connected)
}

// Idle says that the caller is about to sleep, so that the progress thread takes over at once
// rather than after a few milliseconds without a call. Polling for a while takes the work back.
func (e *Endpoint) Idle() { e.locked(e.driver.Idle) }

// BeginSleep is Idle for a caller that waits for a completion and can sleep in read(2) or poll(2).
// It returns an eventfd that peers' frames signal directly, as do completions on other threads and
// WakeSleeper. The caller looks once more for what it wants, reads the eventfd, and calls EndSleep.
//
// One caller at a time gets the eventfd. For the others this is Idle, and reports false.
func (e *Endpoint) BeginSleep() (eventfd int, ok bool) {
	e.locked(func() { eventfd, ok = e.driver.BeginSleep() })
	return eventfd, ok
}

// EndSleep follows each BeginSleep that reported true, and makes progress.
func (e *Endpoint) EndSleep() {
	e.lock()
	defer e.unlock()
	e.driver.EndSleep()
}

// WakeSleeper ends the sleep that BeginSleep began, if there is one. A Handler must not call it.
func (e *Endpoint) WakeSleeper() { e.locked(e.driver.WakeSleeper) }

// pass takes in what has arrived, runs the timers, and sends. It reports whether any frame moved.
func (e *Endpoint) pass() bool {
	e.port.UpdateClock()
	moved := e.port.Poll()
	if e.clock.TakeDeadline() {
		e.runTimers()
	}
	if len(e.busy) > 0 || len(e.owing) > 0 {
		moved = e.transmit() || moved
	}
	if len(e.budget.stalled) > 0 {
		e.relieve()
		moved = e.transmit() || moved
	}
	return moved
}

// runTimers visits everything that has a timer. Each schedules its next one anew.
func (e *Endpoint) runTimers() {
	e.port.RunTimers()
	for _, p := range e.budget.stalled {
		p.sayWaiting()
		p.scanWhenDue()
	}
	e.clock.RunTimers()
	e.departed = slices.DeleteFunc(e.departed, (*Peer).graceOver)
}

// engine is an Endpoint as a progress.Engine.
type engine Endpoint

func (e *engine) Pass() bool                       { return (*Endpoint)(e).pass() }
func (e *engine) Arm(wake ring.Wake) time.Duration { return e.port.Arm(wake) }
func (e *engine) SetSleeper(eventfd int)           { e.port.SetSleeper(eventfd) }
func (e *engine) HasOutput() bool                  { return len(e.busy) > 0 }
func (e *engine) FramesSent() uint64               { return e.port.FramesSent() }
func (e *engine) HasOperations() bool              { return e.operations.Len() > 0 }
func (e *engine) ShareInboxes(s *shortcut.Endpoint) bool {
	return len(e.budget.stalled) == 0 && e.port.ShareInboxes(s)
}
func (e *engine) IsClosed() bool      { return e.closed }
func (e *engine) BreakDown(cause any) { (*Endpoint)(e).breakDown(cause) }

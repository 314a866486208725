// Package progress decides which thread moves an endpoint's frames, and when: the program's while it
// polls or sleeps in one of our calls, and otherwise the progress thread. It knows an endpoint only
// as an Engine.
package progress

// For each endpoint, the progress thread is in one of two states.
//
// While the program polls, doorbells are off and the thread only looks, once a tick and without the
// lock, whether the polling goes on. When it has stopped, the thread arms the doorbells and sleeps
// until a frame or a timer needs it. Waking it takes a bound rank's core for many round trips, so a
// program that is waiting anyway keeps putting the tick off.
//
// Some programs poll, and then spin on memory for a peer's write; a tick is too long for them. So
// once the thread has had to place such a write, one-sided frames ring the doorbell whenever the
// program's last call suggests that it may not call again. That ends when the program takes them
// in by itself.

import (
	"sync/atomic"
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/ring"
	"odl/internal/fault"
	"odl/internal/shortcut"
)

const (
	// Tick is how often the progress thread looks whether the program still polls.
	Tick = 2 * time.Millisecond
	// oneSidedTrust is how many one-sided frames in a row the program must take in by itself.
	oneSidedTrust = 64
	// wakefulPolls is how many polls show that a program no longer sleeps after Idle.
	wakefulPolls = 32
	// timerSlack is how late the timers of a sleeping endpoint may be. Setting a timer and waking for it
	// cost more than a message does, and most are for acknowledgements that the next message will carry.
	timerSlack = Tick / 4
)

// Engine is what a Driver drives. It is called with the lock held.
type Engine interface {
	// Pass takes in what has arrived, runs the timers, and sends. It reports whether any frame moved.
	Pass() (moved bool)
	// Arm sets every doorbell, and returns the arrival of the first frame that will not ring one.
	Arm(ring.Wake) time.Duration
	// SetSleeper names the eventfd that ring.WakeSleeper signals.
	SetSleeper(eventfd int)
	// HasOutput reports whether frames wait for room in a ring.
	HasOutput() bool
	FramesSent() uint64
	// HasOperations reports whether any that the program has posted is still going on.
	HasOperations() bool
	// ShareInboxes reports true if a pass would do nothing until one of the stamps changes.
	ShareInboxes(*shortcut.Endpoint) bool
	IsClosed() bool
	// BreakDown closes the engine after a panic.
	BreakDown(cause any)
}

// Driver is one endpoint's progress policy. Its lock is the endpoint's, and guards the rest unless a
// field or a method says otherwise.
type Driver struct {
	// Shared has the lock, and the flag that each poll sets and the tick clears without the lock.
	Shared shortcut.Endpoint
	// pollsAllowed is what Shared.Polls was last set to.
	pollsAllowed uint32
	// OneSidedFrames counts the RMA and atomic frames received. The engine adds to it.
	OneSidedFrames uint64
	completions    uint64

	engine Engine
	clock  *clock.Clock
	// poller is nil until Start.
	poller  *Poller
	stopped chan struct{}
	// resting is how the thread left the endpoint, and due says that it will visit. Only it uses them.
	resting rest
	due     bool
	// pollSpells counts the polls in Go that found Shared.Polled clear, and the ticks that found it set.
	pollSpells atomic.Uint64

	armed ring.Wake
	// wakeAt is the time that the poller's timer is set to.
	wakeAt time.Duration
	// postponeAt is when a poll should next put the tick off.
	postponeAt time.Duration
	// sleepy counts down the polls since the program called Idle.
	sleepy int
	// armedPolls counts the polls since the doorbells were last armed for a sleep.
	armedPolls int
	// watchUntil is the count of one-sided frames at which they stop ringing the doorbell, or 0.
	watchUntil     uint64
	isInBackground bool

	spinner
	sleeper sleeper
	linger  lingerer
}

// Init prepares a driver that has no progress thread yet.
func (d *Driver) Init(engine Engine, c *clock.Clock) {
	d.engine, d.clock, d.sleeper.eventfd = engine, c, -1
	d.patience.Store(int64(alonePatience))
}

// Poll is a pass on behalf of the program. It reports whether anything completed, and whether the
// caller should Yield once it has let go of the lock.
func (d *Driver) Poll() (completed, yield bool) {
	before := d.completions
	d.NotePoll()
	d.sleepy = max(d.sleepy-1, 0)
	if d.armed == ring.WakeAlways {
		d.pollWhileArmed()
	}
	moved := d.engine.Pass()
	if d.completions == before {
		fault.StillCalling()
		d.postponeTick()
		moved = d.busyPoll(moved)
	}
	completed = d.completions != before
	if d.watchUntil != 0 || d.linger.served != nil {
		d.takeServed()
		if completed && d.watchUntil != 0 {
			d.lingerForWrite()
		}
	}
	d.EndCall(!completed)
	if !completed && !moved {
		d.allowShortcut()
	}
	return completed, d.shouldYield(moved)
}

// pollWhileArmed turns the doorbells off for a program that keeps polling. The progress thread would
// too, but if it shares the program's core it seldom finds the lock free.
func (d *Driver) pollWhileArmed() {
	d.armedPolls++
	if d.armedPolls >= wakefulPolls && d.sleepy == 0 {
		d.disarm()
		d.engine.Arm(d.armed)
		d.wakeBy(d.clock.Read() + Tick)
	}
}

func (d *Driver) disarm() {
	d.armed, d.armedPolls = ring.WakeNever, 0
	if d.watchUntil != 0 {
		d.armed = ring.WakeUrgent
	}
}

// NotePoll records that the program is polling.
func (d *Driver) NotePoll() {
	if !d.hasPolled() {
		d.Shared.Polled.Store(1)
		d.pollSpells.Add(1)
	}
	if d.sleeper.isAsleep {
		d.sleeper.hadCompany = true
	}
}

// StillPolls reports whether the program has polled since the last call. It needs no lock.
func (d *Driver) StillPolls() bool {
	polled := d.Shared.Polled.Swap(0)
	d.pollSpells.Add(uint64(polled))
	return polled != 0
}

func (d *Driver) hasPolled() bool { return d.Shared.Polled.Load() != 0 }

// NoteCompletion is called after each completion has been handed to the program.
func (d *Driver) NoteCompletion() {
	d.completions++
	if d.sleeper.isAsleep {
		d.WakeSleeper()
	}
}

// Activity reports whether the program is polling or asleep in a wait, and counts its spells of polling.
func (d *Driver) Activity() (isWaiting bool, spells uint64) {
	return d.hasPolled() || d.sleepy > 0 || d.sleeper.isAsleep, d.pollSpells.Load()
}

// postponeTick is for a poll that has nothing to do.
func (d *Driver) postponeTick() {
	if now := d.clock.Now; now >= d.postponeAt && d.armed < ring.WakeAlways && d.poller != nil {
		d.postponeAt = now + Tick/2
		d.poller.SetWatchdog(now + Tick)
	}
}

// EndCall ends a call by the program. One that is waiting for a completion will soon call again.
func (d *Driver) EndCall(isWaiting bool) {
	if d.armed >= ring.WakeAlways {
		// The call may have set a timer, or taken the frame that a doorbell was rung for. Having the
		// thread look a tick from now costs one system call a tick.
		d.wakeBy(d.clock.Read() + Tick)
	} else if d.watchUntil != 0 {
		d.watchOneSided(isWaiting)
	}
}

func (d *Driver) watchOneSided(isWaiting bool) {
	if d.OneSidedFrames >= d.watchUntil {
		d.watchUntil, d.Shared.WatchesCalls = 0, 0
	}
	want := ring.WakeUrgent
	if isWaiting || d.watchUntil == 0 || d.linger.isPaying {
		want = ring.WakeNever
	}
	if want != d.armed {
		d.armed = want
		if d.engine.Arm(want) != clock.Never && want == ring.WakeUrgent {
			d.engine.Pass()
		}
	}
}

// Idle says that the program is about to sleep, so that the progress thread takes over at once.
func (d *Driver) Idle() {
	d.sleepy = wakefulPolls
	if d.expectsSleeper() {
		d.engine.Pass()
		d.wakeBy(d.sleeper.expectedUntil)
		return
	}
	if !d.sleeperHasDoorbells() {
		d.armed = ring.WakeAlways
	}
	d.engine.Pass()
	if !d.fallAsleep() {
		d.wakeBy(0)
	}
}

// fallAsleep leaves the endpoint to its doorbells and its timer, unless a frame has just come.
func (d *Driver) fallAsleep() bool {
	d.armedPolls = 0
	arrival := d.engine.Arm(d.armed)
	if arrival <= d.clock.Read() {
		return false
	}
	wakeAt := min(arrival, max(d.NextDuty(), d.clock.Now+timerSlack))
	if d.armed == ring.WakeSleeper {
		wakeAt = min(wakeAt, d.sleeper.handBackAt)
	}
	d.wakeBy(wakeAt)
	return true
}

// NextDuty returns when there is work to do, even if no frame comes.
func (d *Driver) NextDuty() time.Duration {
	if d.engine.HasOutput() {
		// A ring that drains rings no doorbell.
		return min(d.clock.Deadline, d.clock.Now+Tick)
	}
	return d.clock.Deadline
}

// wakeBy has the progress thread visit no later than at.
func (d *Driver) wakeBy(at time.Duration) {
	if d.wakeAt <= d.clock.Now {
		d.wakeAt = clock.Never
	}
	if at < d.wakeAt {
		d.wakeAt = at
		d.poller.WakeAt(at)
	}
}

package progress

// Some programs post a write, poll for its completion, and then spin on memory for the peer's answer.
// While they spin, only an interrupt or a thread of ours can place that answer, which takes far longer
// than a poll. So the poll that completes such a program's last operation lingers for the answer.

import (
	"sync/atomic"
	"time"

	"odl/internal/fault"
)

const longestLinger = time.Millisecond

type lingerer struct {
	// served, unless nil, counts the one-sided operations that the module has served by itself.
	// servedSeen is how many of those OneSidedFrames has.
	served     *atomic.Uint32
	servedSeen uint32
	// postedAt is when the program last posted, and framesAtPost what OneSidedFrames then was.
	postedAt     time.Duration
	framesAtPost uint64
	// isPaying says that the last linger got its answer, so the doorbells may stay off.
	isPaying bool
	// credit is what lingering has saved. wins counts the lingers that got their answer.
	credit int
	wins   uint
}

// WatchServed gives the driver the module's count of the operations that it has served by itself.
func (d *Driver) WatchServed(count *atomic.Uint32) {
	if l := &d.linger; l.served == nil && count != nil {
		l.served, l.servedSeen = count, count.Load()
	}
}

// takeServed reports whether the module has served any since the last look.
func (d *Driver) takeServed() bool {
	l := &d.linger
	if l.served == nil {
		return false
	}
	fresh := l.served.Load() - l.servedSeen
	l.servedSeen += fresh
	d.OneSidedFrames += uint64(fresh)
	return fresh != 0
}

// noteUnattended is called when one-sided work has been done while the program made no call.
func (d *Driver) noteUnattended() {
	d.watchUntil, d.Shared.WatchesCalls, d.linger.isPaying = d.OneSidedFrames+oneSidedTrust, 1, false
}

// EndPost ends a call that has posted an operation.
func (d *Driver) EndPost() {
	if d.takeServed() {
		d.noteUnattended()
	}
	if d.watchUntil != 0 {
		d.linger.postedAt, d.linger.framesAtPost = d.clock.Read(), d.OneSidedFrames
	}
	d.EndCall(false)
}

// lingerForWrite follows a completion, for a program whose one-sided work has had to be done for it.
func (d *Driver) lingerForWrite() {
	// One linger in vain costs what many gain. The program must show its habit again after retest wins.
	const gain, loss, most, retest = 4, 32, 256, 16
	l := &d.linger
	if d.OneSidedFrames != l.framesAtPost || d.sleepy > 0 || d.engine.HasOperations() {
		return
	}
	if l.credit < 0 {
		l.credit++
		return
	}
	l.isPaying = d.awaitWrite()
	if !l.isPaying {
		l.credit -= loss
		return
	}
	l.credit, l.wins = min(l.credit+gain, most), l.wins+1
	if l.wins%retest != 0 {
		d.watchUntil++
	}
}

// awaitWrite polls for twice as long as the completion has taken.
func (d *Driver) awaitWrite() bool {
	l, start := &d.linger, d.clock.Read()
	end, completions := start+min(max(2*(start-l.postedAt), busyPollQuiet), longestLinger), d.completions
	for d.OneSidedFrames == l.framesAtPost && d.completions == completions && !d.IsWanted() && d.clock.Read() < end {
		fault.StillCalling()
		if !d.engine.Pass() {
			relax()
		}
		d.takeServed()
	}
	return d.OneSidedFrames != l.framesAtPost
}

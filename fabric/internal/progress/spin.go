package progress

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/clock"
	"odl/internal/fault"
)

// A rank that waits should give its core to a rank that shares it, at once. But a program that only
// computes keeps the core for a whole time slice, and yielding to that at each wait would leave us
// one message a slice. So how long a yield takes decides how long we spin before the next.
const (
	// spinPolls is how many empty polls show that the program is spinning.
	spinPolls = 16
	// A yield that nobody takes is back within takenYield. A rank that also waits hands the core
	// back within maxPatience; slicedYield is longer than that, and shorter than a time slice.
	takenYield    = 5 * time.Microsecond
	alonePatience = 50 * time.Microsecond
	maxPatience   = time.Millisecond
	slicedYield   = maxPatience + 200*time.Microsecond
)

const busyPollQuiet, busyPollLimit = 15 * time.Microsecond, 60 * time.Microsecond

type spinner struct {
	// emptyPolls counts those since the clock was last looked at, and isSpinning says that it has been.
	emptyPolls uint32
	isSpinning bool
	turnsAlone uint32
	spinStart  time.Duration
	patience   atomic.Int64
	// sentBefore is the count of frames sent at the last busy poll, and earned is what those have saved.
	sentBefore uint64
	earned     int
}

// busyPoll goes on polling for a moment if frames have moved lately, since an answer is then likely.
// A caller that finds nothing does other things before it polls again, and in MPICH that includes
// a system call which takes longer than a round trip. But some callers poll without waiting for
// anything, and one busy poll in vain costs what many gain, so it stops while it does not pay.
func (d *Driver) busyPoll(moved bool) bool {
	const gain, loss, most = 16, 16 * 16, 64 * 16
	sent := d.engine.FramesSent()
	if !moved && sent == d.sentBefore || d.sleepy > 0 {
		return moved
	}
	d.sentBefore = sent
	switch {
	case !d.isSolePoller():
	case time.Duration(d.patience.Load()) < busyPollQuiet:
		// The core seems to be shared. Unless yields keep saying so, that is soon forgotten.
		d.patience.Add(int64(busyPollQuiet / 100))
	case d.earned < 0:
		d.earned++
	case d.awaitFrames():
		d.earned = min(d.earned+gain, most)
		return true
	default:
		d.earned -= loss
	}
	return moved
}

// awaitFrames polls until something completes, the frames stop or another thread wants the lock.
// It reports whether any frame moved.
func (d *Driver) awaitFrames() (moved bool) {
	const pollsPerReading = 4
	start, before := d.clock.Read(), d.completions
	for last := start; d.clock.Now-last < busyPollQuiet && d.clock.Now-start < busyPollLimit && !d.IsWanted(); d.clock.Read() {
		fault.StillCalling()
		for range pollsPerReading {
			if d.engine.Pass() {
				moved, last = true, d.clock.Now
				break
			}
			relax()
		}
		if d.completions != before {
			return true
		}
	}
	return moved
}

// lastPoller is the endpoint that last wanted to busy-poll.
var lastPoller atomic.Pointer[Driver]

// isSolePoller reports whether the process's other endpoints have been quiet for a while. If not, the
// caller may be polling them in turn, and busy-polling one would delay the rest.
func (d *Driver) isSolePoller() bool {
	const turns = 64
	if lastPoller.Load() != d {
		lastPoller.Store(d)
		d.turnsAlone = 0
	}
	d.turnsAlone = min(d.turnsAlone+1, turns)
	return d.turnsAlone == turns
}

func (d *Driver) shouldYield(moved bool) bool {
	if moved {
		d.emptyPolls, d.isSpinning = 0, false
		return false
	}
	d.emptyPolls++
	if d.emptyPolls < spinPolls {
		return false
	}
	d.emptyPolls = 0
	d.clock.Read()
	if !d.isSpinning {
		d.isSpinning, d.spinStart = true, d.clock.Now
		siblings.idleSince.Store(int64(d.clock.Now))
	}
	return d.clock.Now-d.spinStart >= time.Duration(d.patience.Load())
}

// Yield offers the core, and needs no lock. Each of the peers may take a turn before we get it back.
func (d *Driver) Yield(peers int) {
	start := clock.Monotonic()
	if !siblings.allowsYield(start, countSwitches) {
		return
	}
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	patience := time.Duration(d.patience.Load())
	switch took := clock.Monotonic() - start; {
	case took > slicedYield*time.Duration(max(peers, 1)):
		patience = min(2*patience+alonePatience, maxPatience)
	case took > takenYield:
		patience /= 2
	case patience < alonePatience:
		patience += time.Microsecond
	}
	d.patience.Store(int64(patience))
}

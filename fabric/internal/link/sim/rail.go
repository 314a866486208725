package sim

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"odl/fabric/internal/wire"
)

// The module serves its ports in turn, so a small frame waits only for the frames that the
// hardware already has. Here bulk frames queue in order, and small ones cut in that far back.
const (
	hardwareQueue = 8 * wire.FrameSize
	smallFrame    = 512
)

// Ring is the faultless wire under a Rail.
type Ring interface {
	Slot() []byte
	PushAt(frame []byte, due time.Duration)
	Flush()
	Close()
}

// Rail is a link.Rail with faults.
type Rail struct {
	Ring
	faults *Faults
	random *rand.Rand
	// busy is when the wire has sent all that it was given, by every process that shares it.
	busy *atomic.Int64
	// unbooked is the wire time from bookFrom on that our frames take, and busy does not yet show.
	bookFrom, unbooked time.Duration
	perByte            float64
	lastSent           time.Duration
	unplug, replug     time.Duration
	// late is a frame that the next one overtakes.
	late []byte
}

// NewRail adds faults to the rail with the given index. stream sets its random choices apart from
// other rails', origin is what Faults.Unplug counts from, and busy is needed if there is a rate.
func NewRail(ring Ring, faults *Faults, index int, stream uint64, origin time.Duration, busy *atomic.Int64) *Rail {
	r := &Rail{Ring: ring, faults: faults, busy: busy}
	if faults.Loss > 0 || faults.Duplicate > 0 || faults.Reorder > 0 {
		r.random = rand.New(rand.NewPCG(faults.Seed, stream<<8|uint64(index)))
	}
	if faults.Rate > 0 {
		r.perByte = 8 * float64(time.Second) / faults.Rate
	}
	if faults.Unplug > 0 && index < faults.UnplugRails {
		r.unplug = origin + faults.Unplug
		if faults.Replug > 0 {
			r.replug = origin + faults.Replug
		}
	}
	return r
}

// Up implements link.Rail.
func (r *Rail) Up(now time.Duration) bool {
	return r.unplug == 0 || now < r.unplug || r.replug != 0 && now >= r.replug
}

// Push implements link.Rail.
func (r *Rail) Push(frame []byte, now time.Duration) {
	if !r.Up(now) {
		return
	}
	due := r.serialize(len(frame), now) + r.faults.Delay
	if r.random == nil {
		r.PushAt(frame, due)
		return
	}
	switch {
	case r.random.Float64() < r.faults.Loss:
	case len(r.late) == 0 && r.random.Float64() < r.faults.Reorder:
		r.late = append(r.late, frame...)
	default:
		r.PushAt(frame, due)
		if r.random.Float64() < r.faults.Duplicate {
			r.pushCopy(frame, due)
		}
		if len(r.late) > 0 {
			r.pushCopy(r.late, due)
			r.late = r.late[:0]
		}
	}
}

func (r *Rail) pushCopy(frame []byte, due time.Duration) {
	if slot := r.Slot(); slot != nil {
		// The stamp is left out: the consumer is watching it.
		const stamp = wire.LinkSize - 4
		copy(slot, frame[:stamp])
		copy(slot[wire.LinkSize:], frame[wire.LinkSize:])
		r.PushAt(slot[:len(frame)], due)
	}
}

// serialize takes a frame's time on the wire, and returns when its last bit is sent.
func (r *Rail) serialize(size int, now time.Duration) time.Duration {
	if r.perByte == 0 {
		return now
	}
	takes := time.Duration(float64(size)*r.perByte + 0.5)
	if r.unbooked == 0 || now > r.bookFrom+r.unbooked {
		r.book()
		r.bookFrom = max(time.Duration(r.busy.Load()), now)
	}
	start := r.bookFrom + r.unbooked
	r.unbooked += takes
	if size <= smallFrame {
		start = min(start, now+time.Duration(hardwareQueue*r.perByte))
	}
	r.lastSent = max(start, r.lastSent) + takes
	return r.lastSent
}

// Flush implements link.Rail. The wire's time is booked here, since an atomic update for each frame
// would wait for that frame's copy.
func (r *Rail) Flush() {
	r.book()
	r.Ring.Flush()
}

func (r *Rail) book() {
	for r.unbooked != 0 {
		if busy := r.busy.Load(); r.busy.CompareAndSwap(busy, max(busy, int64(r.bookFrom))+int64(r.unbooked)) {
			r.unbooked = 0
		}
	}
}

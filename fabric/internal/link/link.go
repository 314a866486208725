// Package link defines what the transport needs of a link: slots to fill, frames to consume in
// place, and a way to sleep. A link moves frames and nothing more. The layers above never ask which
// link they have, only what it can do.
package link

import (
	"errors"
	"sync/atomic"
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/ring"
	"odl/fabric/internal/wire"
	"odl/internal/shortcut"
)

// MaxRails is the most rails that one route uses.
const MaxRails = 8

var (
	// ErrNoPort is the answer to dialling a port that nobody has open.
	ErrNoPort = errors.New("no endpoint has that port open")
	// ErrOtherLink is a link's answer for a host that the settings leave to another link.
	ErrOtherLink = errors.New("the host is for another link")
)

// Link is an endpoint's port on one kind of interconnect. The endpoint's lock guards it.
type Link interface {
	Capabilities() Capabilities
	// Reach returns nil if this is the link for a host, or else an error that says why not.
	Reach(host uint32) error
	// Dial returns the way to a port. A link that ReportsDeath calls gone when the port closes.
	Dial(host uint32, port uint16, gone func()) (*Route, error)
	// Poll has the link look for frames, and returns its Inboxes.
	Poll() []*Inbox
	// Inboxes returns the rings of arriving frames.
	Inboxes() []*Inbox
	// SetSleeper names the eventfd to signal for an inbox that is armed with ring.WakeSleeper.
	SetSleeper(eventfd int)
	Close()
}

// Capabilities say what a link does by itself. They never change.
type Capabilities struct {
	// Name is for logs and counters.
	Name string
	// Lossless says that every frame arrives, once and in order, so none is kept for resending.
	Lossless bool
	// ReportsDeath says that the link notices a closed port, and is never unplugged. On other links
	// a connection sends a frame now and then to find out.
	ReportsDeath bool
	// FillsInboxes says that frames show in the inboxes without a call to Poll.
	FillsInboxes bool
}

// Watcher has the progress thread watch a descriptor, and call handle, which may be nil, with the
// endpoint locked. It takes over the descriptor, even on failure: the function returned closes it.
type Watcher interface {
	Watch(fd int, handle func()) (closeFD func(), err error)
}

// Route is the way to one peer.
type Route struct {
	// Rails has one for each shortest path, up to MaxRails. It is empty while there is no path.
	Rails []Rail
	// Returns holds the inbox in which each rail's wire.KindPortGone arrives. If it is nil, that
	// answer is about all rails, wherever it arrives.
	Returns []*Inbox
	// Hops counts the cables on a path, and Via holds the neighbour that each rail starts with. A link
	// that reaches only neighbours may leave both out.
	Hops int
	Via  []uint32
	// Update is nil if the paths never change. Otherwise it is called often. If they have changed it
	// rewrites the fields above and reports true, and every frame in flight is then sent again.
	Update func(now time.Duration) bool
	// CutOff, if not nil, lists the hosts of the cluster that no path leads to.
	CutOff func() []uint32
	// Release, if not nil, frees what the route holds besides its rails.
	Release func()
	// Direct is nil unless the link can copy between the two processes.
	Direct Direct
	// Grants is nil unless the link can move bytes between pinned buffers.
	Grants Grants
	// Share, if not nil, describes the only rail to C. It reports false if it cannot yet.
	Share func(*shortcut.Peer) bool
}

// Close closes the rails.
func (r *Route) Close() {
	for _, rail := range r.Rails {
		rail.Close()
	}
	if r.Release != nil {
		r.Release()
	}
}

// Rail carries frames to one peer, and keeps their order unless it is faulty.
type Rail interface {
	// Slot returns room for one frame, or nil while there is none. It may go unused.
	Slot() []byte
	// Push sends the frame that fills the start of the last Slot. It stays readable until the next Slot.
	Push(frame []byte, now time.Duration)
	// Flush rings the doorbell for the frames pushed.
	Flush()
	// Up reports whether the rail's first cable is in.
	Up(now time.Duration) bool
	Close()
}

// Direct copies between this process and a peer on the same host. Either copy may be refused.
type Direct interface {
	Read(local []byte, remote uint64) bool
	Write(local []byte, remote uint64) bool
	// Revoke returns once the peer can no longer copy to or from this process.
	Revoke()
}

// Inbox is a ring of arriving frames.
type Inbox struct {
	ring.Consumer
	// From is the only sender, or 0 if the ring is shared.
	From wire.PortAddr
	// Due, if not nil, holds the time at which each slot's frame arrives.
	Due []atomic.Int64
	// Senders counts the peers that share the ring.
	Senders int
	// WakesSleeper says that the ring may be armed with ring.WakeSleeper.
	WakesSleeper bool
	// A ring with one sender ends when that sender closes it. Ended, if not nil, is then called, once
	// the ring is empty. HangUp, if not nil, ends it from our side, which its sender takes for our death.
	Ended, HangUp func()
	// Armed, if not nil, is told of each Arm.
	Armed func(ring.Wake)
}

// Arm asks to be woken. A frame published just before is not announced: check Arrival afterwards.
func (in *Inbox) Arm(wake ring.Wake) {
	in.Consumer.Arm(wake)
	if in.Armed != nil {
		in.Armed(wake)
	}
}

// Arrival returns when the next frame may be taken: 0, a later time, or clock.Never if there is none.
func (in *Inbox) Arrival() time.Duration {
	switch {
	case !in.Ready():
		return clock.Never
	case in.Due == nil:
		return 0
	default:
		return time.Duration(in.Due[in.Index()].Load())
	}
}

// Share returns how many frames one sender may have on their way without overflowing the ring.
func (in *Inbox) Share() int {
	const minShare, forAcks = 4, 1
	return max(minShare, (in.Slots()-ring.Lag)/max(1, in.Senders)-forAcks)
}

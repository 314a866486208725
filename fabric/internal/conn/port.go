// Package conn keeps an endpoint's connections: the handshake, sequence numbers and acknowledgements,
// the repair of lost frames, the choice of rails, and liveness. Its user gets each sequenced frame
// once and in order. It knows nothing of tags, memory keys or queue pairs.
//
// The endpoint's lock guards everything here.
package conn

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/link"
	"odl/fabric/internal/ring"
	"odl/fabric/internal/wire"
	"odl/internal/pool"
)

// Address names a port.
type Address struct {
	Host uint32
	Port uint16
	// Secret is what a peer must know to connect. It is 0 for a public port.
	Secret uint64
}

// PortAddr returns the part of the address that frames carry.
func (a Address) PortAddr() wire.PortAddr { return wire.NewPortAddr(uint16(a.Host), a.Port) }

// IsValid reports whether a port can have the address.
func (a Address) IsValid() bool {
	lid := uint16(a.Host)
	return a.Port != 0 && a.Port <= wire.MaxPort && lid != 0 && lid <= wire.MaxLID
}

// String leaves out the secret, so that it is safe in a log.
func (a Address) String() string { return fmt.Sprintf("%s:%d", link.HostName(a.Host), a.Port) }

// Env is all that a port knows of the world besides its links, so that a test can simulate it.
type Env struct {
	Clock *clock.Clock
	// WallClock orders connection attempts, also those of different processes.
	WallClock func() uint64
	Random    func() uint64
	// Timeout is how long every rail of a connection may be down.
	Timeout time.Duration
	Log     *zap.Logger
	// Pool gives the buffers for frames that are kept.
	Pool *pool.Buffers
	// OnReport takes a module's answer to a fetch, and reports whether it makes sense.
	OnReport func(from wire.PortAddr, body []byte) bool
}

// Acceptor gives the connections for the peers that dial us.
type Acceptor interface {
	// Find returns the connection that a peer has, in whatever state, or nil.
	Find(from Address) *Conn
	// Admit returns an initialised connection for a new peer, or nil to refuse it.
	Admit(from Address, on *Link) *Conn
}

// Stats count the traffic on one link. fabric.LinkStats describes them.
type Stats struct {
	TxBytes, RxBytes, TxFrames, RxFrames uint64
	Retransmits, Refused                 uint64
	RxPayload, RxOpFrames                uint64

	TxPlaced, TxDirectSend, TxDirectReceive uint64
	RxPlaced, RxDirectSend, RxDirectReceive uint64
}

// Link is a link that a port uses.
type Link struct {
	link.Capabilities
	Stats
	// Hosts holds the counters of each host that has had a connection, by its LID.
	Hosts map[uint16]*HostStats
	port  link.Link
}

// Port is one port number on every link, with its connections.
type Port struct {
	Env
	// IsClosing makes the port refuse new connections.
	IsClosing bool

	address  Address
	addr     wire.PortAddr
	acceptor Acceptor
	links    []*Link
	// sleeper is the eventfd for ring.WakeSleeper, or -1.
	sleeper int

	open    []*Conn
	byEpoch map[uint32]*Conn
	// recent is the connection that the last frame came from.
	recent *Conn
	// lossy counts the connections that need the clock.
	lossy int
	// lent counts the frames that would be made again from a program's memory.
	lent int
	// strayAt is when a frame of no connection may next be answered, and mismatchAt when a peer of
	// another version may next be logged.
	strayAt, mismatchAt time.Duration
}

// Init prepares a port that has no link yet.
func (p *Port) Init(address Address, env Env, acceptor Acceptor) {
	*p = Port{Env: env, address: address, addr: address.PortAddr(), acceptor: acceptor, sleeper: -1, byEpoch: map[uint32]*Conn{}}
}

// AddLink adds a link, at any time. Choose prefers earlier ones.
func (p *Port) AddLink(l link.Link) {
	p.links = append(p.links, &Link{Capabilities: l.Capabilities(), Hosts: map[uint16]*HostStats{}, port: l})
	if p.sleeper >= 0 {
		l.SetSleeper(p.sleeper)
	}
}

// Links returns the links, with their counters.
func (p *Port) Links() []*Link { return p.links }

// Choose returns the link for a host, or else nil and what the links that may serve it say.
func (p *Port) Choose(host uint32) (*Link, error) {
	var reasons []error
	for _, l := range p.links {
		err := l.port.Reach(host)
		if err == nil {
			return l, nil
		}
		if !errors.Is(err, link.ErrOtherLink) {
			reasons = append(reasons, err)
		}
	}
	return nil, errors.Join(reasons...)
}

// UpdateClock reads the clock if a connection or a timer depends on it.
func (p *Port) UpdateClock() {
	if p.lossy > 0 || p.Clock.Deadline != clock.Never {
		p.Clock.Read()
	}
}

// FramesSent counts the frames of all links.
func (p *Port) FramesSent() (frames uint64) {
	for _, l := range p.links {
		frames += l.TxFrames
	}
	return frames
}

// SetSleeper names the eventfd that ring.WakeSleeper signals.
func (p *Port) SetSleeper(eventfd int) {
	p.sleeper = eventfd
	for _, l := range p.links {
		l.port.SetSleeper(eventfd)
	}
}

// Arm sets every doorbell, and returns the arrival of the first frame that will not ring one.
func (p *Port) Arm(wake ring.Wake) time.Duration {
	first := clock.Never
	for _, l := range p.links {
		for _, in := range l.port.Inboxes() {
			if wake == ring.WakeSleeper && !in.WakesSleeper {
				in.Arm(ring.WakeAlways)
			} else {
				in.Arm(wake)
			}
			first = min(first, in.Arrival())
		}
	}
	return first
}

// RunTimers does what is due for each connection, and schedules the rest.
func (p *Port) RunTimers() {
	// Backwards, because a connection that fails leaves the list.
	for _, c := range slices.Backward(p.open) {
		c.runTimers()
	}
}

// Close drops every connection without telling its owner, and closes the links.
func (p *Port) Close() {
	for len(p.open) > 0 {
		p.open[len(p.open)-1].Drop()
	}
	p.CloseLinks()
}

// CloseLinks closes the links alone, for a port whose connections cannot be trusted.
func (p *Port) CloseLinks() {
	for _, l := range p.links {
		l.port.Close()
	}
}

package fabric

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/link"
	"odl/fabric/internal/reliable"
	"odl/fabric/internal/wire"
)

type peerState uint8

const (
	idle peerState = iota
	dialling
	established
	down
)

// Peer is another endpoint, as one endpoint sees it.
type Peer struct {
	// Label is the front's to use. It starts at 0, also for a peer that connected to us.
	Label atomic.Uint64

	endpoint *Endpoint
	address  Address
	station  wire.Station
	// source is the peer's number in the match tables.
	source uint32
	kind   link.Kind
	state  peerState
	// status is why the peer is down.
	status Status
	isBusy bool
	// named says that Endpoint.Peer has returned it.
	named bool
	// born and remoteBorn are from the last Hello or Welcome in each direction.
	born, remoteBorn uint64
	// graceEnd is when receives stop waiting for a peer that has closed.
	graceEnd time.Duration
	connection
}

// connection is the state that starts afresh each time a peer is dialled.
type connection struct {
	route *link.Route
	stats *LinkStats
	// rail is the one that the last slot came from.
	rail int
	// Bit i of goneRails says that rail i found no port, and of heardRails that it once had one.
	goneRails, heardRails uint8
	// epoch is what frames to us carry, and our first sequence number; remoteEpoch is the peer's.
	epoch, remoteEpoch uint32

	// seq is our next sequence number, and acked the first that the peer lacks.
	seq, acked uint32
	// sender is nil on a link that loses nothing.
	sender   *reliable.Sender[kept]
	receiver reliable.Receiver
	acks     ackState

	controls     []control
	controlsSent int
	// ready holds the flows with something to send, and turn is the next one's place.
	ready      []*flow
	turn       int
	main, bulk flow
	// unacked holds the works that end when their last frame is acknowledged.
	unacked workQueue
	sink    sink

	// credit is the eager payload that we may send. charged is what the peer has used of its own,
	// and refund the part of that which we no longer hold.
	credit, charged, refund uint32
	// offers counts our sends that wait for the peer, and heldOffers those whose payload we own.
	offers, heldOffers int
	// answers counts the works in bulk.
	answers int
	// noDirect is set once the kernel has refused a copy between the two processes.
	noDirect, usedDirect bool
	// severed says that a frame which the peer waits for cannot be made.
	severed bool

	helloAt, helloPause, keepaliveAt time.Duration
	// downSince is when the last rail went down, and byeAt when we said goodbye, or 0.
	downSince, byeAt time.Duration
}

// Address returns the peer's address.
func (p *Peer) Address() Address { return p.address }

// reach dials the peer if need be, and returns OK unless it is down.
func (p *Peer) reach() Status {
	if p.state == idle || p.state == down && p.address.Secret == 0 {
		if p.dial() {
			p.sayHello()
		}
	}
	return p.status
}

func (p *Peer) dial() bool {
	e := p.endpoint
	route, err := e.network.Dial(p.kind, uint32(p.address.Host), p.address.Port)
	if err != nil {
		p.state, p.status = down, ErrPeerLost
		if !errors.Is(err, link.ErrNoPort) {
			p.status = ErrUnreachable
			e.log.Error("cannot connect", zap.Stringer("peer", p.address), zap.Error(err))
		}
		return false
	}
	epoch := uint32(e.random())
	for epoch == 0 || e.byEpoch[epoch] != nil {
		epoch = uint32(e.random())
	}
	p.state, p.status, p.born = dialling, OK, max(p.born+1, e.calendar())
	p.connection = connection{
		route: route, stats: &e.stats[route.Kind], epoch: epoch, seq: epoch, acked: epoch, credit: eagerCredit,
		sink: sink{peer: p}, acks: ackState{at: link.Never, every: 1}, helloAt: link.Never, keepaliveAt: link.Never,
	}
	e.readClock()
	if route.Kind != link.Shm {
		p.sender = reliable.NewSender[kept](epoch)
		e.lossy++
	}
	if !route.Watched {
		p.keepaliveAt = e.now + e.keepaliveInterval()
		e.schedule(p.keepaliveAt)
	}
	e.byEpoch[epoch], e.connected = p, append(e.connected, p)
	return true
}

// disconnect closes the route. Nothing is sent or received for this connection afterwards.
func (p *Peer) disconnect() {
	e := p.endpoint
	p.state = down
	if p.usedDirect {
		e.network.Revoke(p.station)
	}
	p.route.Close()
	if p.sender != nil {
		for frame := range p.sender.Frames() {
			p.release(frame)
		}
		p.sender = nil
		e.lossy--
	}
	delete(e.byEpoch, p.epoch)
	e.connected = slices.DeleteFunc(e.connected, func(other *Peer) bool { return other == p })
	e.recent = nil
}

// sever is fail for a caller in the middle of the connection's lists: the timers do it.
func (p *Peer) sever() {
	p.severed = true
	p.endpoint.schedule(0)
}

// fail ends the connection, and every operation that depends on it.
func (p *Peer) fail(status Status) {
	e := p.endpoint
	if p.state != dialling && p.state != established {
		return
	}
	wasEstablished := p.state == established
	if wasEstablished && status != ErrPeerClosed {
		p.sendReset()
	}
	if status != ErrPeerClosed && !e.closing && (wasEstablished || status != ErrPeerLost) {
		e.log.Warn("connection failed", zap.Stringer("peer", p.address), zap.Stringer("link", p.kind), zap.Error(status))
	}
	p.disconnect()
	p.status = status

	for _, c := range e.channels {
		if c != nil && c.peer == p {
			c.peerDown(status, wasEstablished)
		}
	}
	p.failSends(status)
	p.failArrivals(status)
	if p.graceEnd > e.now {
		e.departed = append(e.departed, p)
		e.schedule(p.graceEnd)
	} else {
		p.failReceives()
	}
	p.connection = connection{}
	e.completion = Completion{Event: PeerDown, Status: status, Peer: p}
	e.report(e.handler)
}

// graceOver fails the receives that name a closed peer, ODL_TIMEOUT after it closed. A correct MPI
// program may hold such a receive for a while, to cancel it; a wrong one must not hang.
func (p *Peer) graceOver() bool {
	if p.state == down && p.graceEnd > p.endpoint.now {
		p.endpoint.schedule(p.graceEnd)
		return false
	}
	if p.state == down {
		p.failReceives()
	}
	return true
}

// takeLeave is called again and again while the endpoint closes. It reports whether the peer needs
// nothing more from us.
func (p *Peer) takeLeave() bool {
	// The Bye carries our last acknowledgement, so it is worth some tries, but not a long wait.
	const byePatience = time.Second
	now := p.endpoint.now
	switch {
	case p.main.queue.head != nil || p.heldOffers > 0 || p.hasOutput():
		return false
	case p.state != established:
		return true
	case p.byeAt == 0:
		p.byeAt = now
		p.sendWord(wire.KindBye|wire.AckNow, byeWord())
		return false
	case p.sender == nil:
		return true
	default:
		return p.sender.Unacknowledged() == 0 || p.sender.Unacknowledged() == 1 && now-p.byeAt > byePatience
	}
}

// byeAtExit marks the Bye of a process that ended without closing its endpoint.
const byeAtExit = 1

func byeWord() uint32 {
	if process.exiting.Load() {
		return byeAtExit
	}
	return 0
}

func (p *Peer) onBye(word uint32) {
	e := p.endpoint
	p.sendAck(&wire.Ack{}, 0)
	p.flush()
	if word != byeAtExit {
		p.graceEnd = e.readClock() + e.timeout
	}
	p.fail(ErrPeerClosed)
}

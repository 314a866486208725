package fabric

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"odl/fabric/internal/conn"
	"odl/fabric/internal/slab"
	"odl/fabric/internal/wire"
	"odl/internal/shortcut"
)

// Peer is another endpoint, as one endpoint sees it.
type Peer struct {
	// Label is the front's to use. It starts at 0, also for a peer that connected to us.
	Label atomic.Uint64

	endpoint *Endpoint
	address  Address
	// source is the peer's number in the match tables.
	source uint32
	// lastFailure is why its last connection ended.
	lastFailure Status
	// isBusy says that it is in the endpoint's list of peers with something to send.
	isBusy bool
	// named says that Endpoint.Peer has returned it.
	named bool
	// graceEnd is when receives stop waiting for a peer that has closed.
	graceEnd time.Duration
	// stored is the cost of its unexpected messages, which outlast their connection.
	stored  int
	injects injects

	shortcut shortcut.Peer
	conn     conn.Conn
	traffic
}

// traffic is what is in progress on a peer's connection. It starts afresh each time that opens.
type traffic struct {
	controls controlQueue
	// ready holds the flows with something to send.
	ready flowList
	// main holds the addressed operations.
	main sendQueue
	// These answer the peer: results with what was copied for it, reads with its long addressed reads,
	// qpReads with its queue pairs' long reads, and bulk with the messages that it has sent a CTS for.
	results, reads, qpReads, bulk responseQueue
	fetches                       fetchQueue
	// These end when their last frame is acknowledged.
	unackedSends     slab.List[operation]
	unackedResponses slab.List[response]
	responder        responder

	// credit is what our messages may still cost the peer.
	credit uint32
	// frozen says that we have told the peer that we wait for credit.
	frozen bool
	// parked is nil unless sends wait for credit. paidSends counts those that are back in main.
	parked    *parkedSends
	paidSends int
	// grant is the peer's credit with us, and stall is nil unless it waits for more.
	grant    creditGrant
	stall    *stall
	requests requestCredit

	// longReads counts the bytes of our long addressed reads that are out. onTrial has gone ahead of them.
	longReads uint64
	onTrial   *operation
	// rendezvous counts our sends whose RTS is out, and heldRendezvous those whose payload we own.
	rendezvous, heldRendezvous int
	// pulls counts our receives whose CTS is out.
	pulls int
	// noDirect is set once the kernel has refused a copy between the two processes.
	noDirect bool

	// fetcher is nil until the first transfer between grants. leases are those that the peer has offered.
	fetcher *fetcher
	leases  []*heldLease
	// afterLastMessage is the sequence number that follows our latest addressed message.
	afterLastMessage uint32
}

// Address returns the peer's address.
func (p *Peer) Address() Address { return p.address }

func (p *Peer) isEstablished() bool { return p.conn.State() == conn.Established }

func (p *Peer) isDown() bool { return p.conn.State() == conn.Down }

// reach dials the peer if need be, and returns OK unless it is down.
func (p *Peer) reach() Status {
	if p.conn.IsOpen() {
		return OK
	}
	if !p.isDown() || p.address.Secret == 0 {
		p.conn.Dial()
	}
	return statusOf(p.conn.Err())
}

// connOwner is a Peer as a conn.Owner.
type connOwner Peer

func (o *connOwner) Opened() uint32 { return (*Peer)(o).onOpened() }

func (o *connOwner) Established(credit uint32) {
	o.credit = min(credit, maxCredit)
	o.afterLastMessage = o.conn.NextSeq()
	o.Wake()
}

func (o *connOwner) Deliver(kind wire.Kind, body []byte) bool { return (*Peer)(o).dispatch(kind, body) }
func (o *connOwner) Acknowledged(ack uint32)                  { (*Peer)(o).onAcknowledged(ack) }
func (o *connOwner) Wake()                                    { (*Peer)(o).wake() }
func (o *connOwner) Failed(err error, wasEstablished bool)    { (*Peer)(o).onFailed(err, wasEstablished) }

func (p *Peer) onOpened() (credit uint32) {
	p.traffic = traffic{responder: responder{peer: p}}
	p.main.source, p.fetches.source = &p.main, &p.fetches
	for _, q := range p.responseQueues() {
		q.source = q
	}
	p.endpoint.connected = append(p.endpoint.connected, p)
	return p.grantFirst()
}

func (p *Peer) responseQueues() [4]*responseQueue {
	return [...]*responseQueue{&p.results, &p.reads, &p.qpReads, &p.bulk}
}

// onFailed ends every operation that depends on the connection.
func (p *Peer) onFailed(err error, wasEstablished bool) {
	e, status := p.endpoint, statusOf(err)
	p.lastFailure = status
	p.closeShortcut()
	e.connected = slices.DeleteFunc(e.connected, func(other *Peer) bool { return other == p })
	p.revokeCredit()
	p.ready.clear()
	p.requests.waiting.clear()

	for _, qp := range e.qps.byNumber {
		if qp != nil && qp.peer == p {
			qp.peerDown(status, wasEstablished)
		}
	}
	p.dropTransfers()
	p.endLeases(0)
	p.failSends(status)
	p.responder.failArrival(status)
	p.failRendezvous(status)
	if errors.Is(err, conn.ErrClosed) {
		p.graceEnd = e.clock.Read() + e.port.Timeout
	}
	if p.graceEnd > e.clock.Now {
		e.departed = append(e.departed, p)
		e.clock.Schedule(p.graceEnd)
	} else {
		p.failReceives(status)
	}
	p.traffic = traffic{}
	e.completion = Completion{Event: PeerDown, Status: status, Peer: p}
	e.report(e.handler)
}

// inGrace reports whether receives may still wait for a peer that has closed. A correct MPI program
// may hold such a receive for a while, to cancel it; a wrong one must not hang.
func (p *Peer) inGrace() bool {
	return p.isDown() && p.address.Secret != 0 && p.graceEnd > p.endpoint.clock.Read()
}

// graceOver fails the receives that name a closed peer, ODL_TIMEOUT after it closed.
func (p *Peer) graceOver() bool {
	if !p.isDown() {
		return true
	}
	if clock := &p.endpoint.clock; p.graceEnd > clock.Now {
		clock.Schedule(p.graceEnd)
		return false
	}
	p.failReceives(statusOf(p.conn.Err()))
	return true
}

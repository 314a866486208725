package fabric

// Requests by grants. A long write, or a queue pair's long send, offers its grant in place of a
// payload, and the responder pulls from that. The responder holds one request at a time, so nothing
// follows an offer until its Reply. If the pull fails the Reply is "again", and the request comes back
// with its payload. A long read offers its sink, and is pushed: see pull.go.

import (
	"odl/fabric/internal/fetch"
	"odl/fabric/internal/link"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

// needsOffer is a Reply's status, for a queue pair's request whose memory at the responder is opaque.
const needsOffer Status = 0x40

// offering says whether a request may offer a grant.
type offering uint8

const (
	mayOffer offering = iota
	mustOffer
	mustNotOffer
)

// The requester.

// offerRequest returns the grant that a request offers, or 0.
func (p *Peer) offerRequest(op *operation) wire.Handle {
	if op.grant == nil && op.offering != mustNotOffer && op.verb != Atomic && !op.isDatagram() &&
		(op.offering == mustOffer || p.isWorthPinning(op.loan.Guard, op.span())) {
		if op.verb == Read {
			op.grant = p.pin(op.result.into, op.loan.Guard, op.span(), link.Sink)
		} else if op.offering == mayOffer || len(op.from) == 1 || op.copyIn(&p.endpoint.pool) {
			op.grant = p.pin(op.from, op.loan.Guard, op.length, link.Source)
		}
	}
	op.isOffered = op.grant != nil
	if !op.isOffered {
		return 0
	}
	return op.grant.handle
}

// sendOffer sends a request that has its body, and so has no payload.
func (p *Peer) sendOffer(slot []byte, q *sendQueue, op *operation) {
	kind := wire.KindRequest
	if op.verb != Send {
		kind |= wire.Urgent
	}
	if op.verb != Read {
		q.lastOffer = op.id
	}
	op.started, op.offset = true, op.length
	p.conn.Send(slot[:wire.HeaderSize+wire.RequestSize+wire.OfferSize], kind, wire.RequestSize+wire.OfferSize)
	q.await.Push(&p.dequeue(q).node)
}

// awaitsOffer reports whether the peer may be pulling one of the queue's requests.
func (p *Peer) awaitsOffer(q *sendQueue) bool {
	if q.lastOffer == 0 {
		return false
	}
	op := p.endpoint.operations.Find(q.lastOffer)
	if op == nil || !op.started || op.replied {
		q.lastOffer = 0
	}
	return q.lastOffer != 0
}

// retryOffer prepares a refused request to go the other way: with its payload, or with an offer.
// It reports false if that has been tried.
func (p *Peer) retryOffer(op *operation, status Status) bool {
	switch {
	case status == ErrAgain && op.isOffered && op.verb != Read:
		op.offering = mustNotOffer
		p.endpoint.grants.unpin(&op.grant, OK)
	case status == needsOffer && op.offering == mayOffer && op.qp != nil:
		op.offering = mustOffer
	default:
		return false
	}
	return true
}

// The responder.

// refuseUnlessOffered refuses a request that would have the processor touch opaque memory.
func (s *responder) refuseUnlessOffered(request *wire.Request, guard mr.Guard) (isRefused bool) {
	if request.Offer != 0 || request.Length == 0 || s.qp == nil || !guard.IsOpaque() {
		return false
	}
	s.abandon()
	s.refuse(needsOffer)
	return true
}

// arrive takes in the request that s.arrival describes, whose place is in memory.
func (s *responder) arrive(request *wire.Request, payload []byte, memory mr.Segments, guard mr.Guard) bool {
	p := s.peer
	switch {
	case s.refuseUnlessOffered(request, guard):
		return true
	case request.Offer == 0:
		return s.land(payload)
	}
	s.isOpaque = guard.IsOpaque()
	g := p.pin(memory, guard, request.Length, link.Sink)
	if g == nil {
		s.transferEnded(p, false)
		return true
	}
	// Only memory that the peer cannot touch makes it offer so short a request.
	job := fetch.Transfer{
		Source: fetch.Place{Handle: request.Offer}, Length: uint32(request.Length),
		IsWrite: s.arrival.write != nil && !s.isOpaque, NeedsDMA: request.Length < p.endpoint.grants.from,
	}
	s.offer = p.startTransfer(&s.offers, &job, g, s)
	return true
}

func (s *responder) transferEnded(p *Peer, isWhole bool) {
	a := s.arrival
	// The requester has stopped for this Reply.
	s.offer, s.isUnhurried = nil, false
	switch {
	case isWhole:
		s.arrival = arrival{}
		s.succeed()
		if a.write != nil {
			s.reportWrite(a.length)
		} else {
			p.endpoint.finishReceive(a.receive)
		}
	case !s.isOpaque:
		s.abandon()
		s.refuse(ErrAgain)
	case a.write != nil:
		s.abandon()
		s.reject(ErrAccess)
	default:
		s.arrival = arrival{}
		s.failReceive(a.receive, ErrLocalAccess, ErrRemoteBuffer)
	}
}

func (s *responder) cancelOffer() {
	if s.offer != nil {
		s.offer.cancel()
		s.offer = nil
	}
}

package fabric

// The responder's side of requests: which queue they are for, whether they are allowed, and the Reply.
// rma.go carries out the one-sided ones.

import (
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/fetch"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

// responder is the receiving end of a peer's sendQueue: its main one, or a queue pair's.
type responder struct {
	peer *Peer
	qp   *QueuePair
	// arrival is what Continuation frames belong to, and write is its record if that is a Write.
	arrival arrival
	write   inboundWrite
	// number and round are those of the latest request.
	number, round uint32
	// owesReply says that request done, and those before it, succeeded and have had no Reply.
	done      uint32
	owesReply bool
	// isListed says that the responder is in the endpoint's list of those that owe one.
	isListed bool
	// isUnhurried is the flag of the latest request. lateReply runs while only such are owed a Reply.
	isUnhurried bool
	lateReply   clock.Timer
	// isSkipping says that a request was refused, so those behind it are too, until a Restart.
	isSkipping bool
	// writeHasData says that the latest one-sided request is a Write that uses up a receive.
	writeHasData bool
	// offer, unless nil, is pulling what arrives. isOpaque says that nothing else could.
	offer    *transfer
	offers   fetch.Stream
	isOpaque bool
}

func (p *Peer) onRequest(body []byte) bool {
	var request wire.Request
	payload, ok := request.Parse(body)
	verb := Verb(request.Verb)
	if !ok || verb > Atomic || request.Offer != 0 && (verb == Atomic || request.Length == 0 || request.Flags&wire.Datagram != 0) {
		return false
	}
	if request.Flags&wire.Datagram != 0 {
		return verb == Send && !p.responder.arrival.isActive() && p.onDatagram(&request, payload)
	}
	if !p.requests.charge(requestCost(verb, request.Length)) {
		return false
	}
	if s := p.responderFor(&request); s != nil {
		ok = s.serve(&request, payload)
	}
	p.refundRequests()
	return ok
}

// responderFor returns nil, having refused the request, if its queue pair does not take it.
func (p *Peer) responderFor(request *wire.Request) *responder {
	if request.SourceQP == 0 {
		return &p.responder
	}
	qp := p.qpFor(request.DestQP, request.SourceQP)
	if qp != nil && request.Flags&wire.Restart != 0 {
		qp.responder.sendOwedReply()
		qp.responder.abandon()
		qp.responder.isSkipping = false
	}
	if qp != nil && !qp.responder.isSkipping {
		return &qp.responder
	}
	reply := wire.Reply{
		Status: uint8(ErrNoQueuePair), DestQP: request.SourceQP, SourceQP: request.DestQP,
		Number: request.Number, Round: request.Round,
	}
	reply.Put(p.addControl(wire.KindReply, wire.ReplySize))
	return nil
}

// serve carries out a request, or refuses it.
func (s *responder) serve(request *wire.Request, payload []byte) bool {
	if s.arrival.isActive() {
		return false
	}
	s.number, s.round = request.Number, request.Round
	s.isUnhurried = s.qp != nil && request.Flags&wire.Unhurried != 0
	switch Verb(request.Verb) {
	case Send:
		return s.qp != nil && s.onSend(request, payload)
	case Write:
		return s.onWrite(request, payload)
	case Read:
		s.onRead(request)
		return true
	default:
		return s.onAtomic(request, payload)
	}
}

func (s *responder) onSend(request *wire.Request, payload []byte) bool {
	r := s.takeReceive()
	return r == nil || s.beginMessage(r, request, payload)
}

// takeReceive returns the queue pair's next receive, or else has the sender wait for one.
func (s *responder) takeReceive() *receive {
	qp := s.qp
	q := qp.receives
	q.cancelCredit(qp)
	r := q.take(qp)
	if r == nil {
		s.refuse(ErrNoReceive)
		q.joinLine(qp)
	} else if qp.receiveCredit.starved {
		q.leaveLine(qp)
		qp.sendCreditFrame(wire.Reply{Resume: true})
	}
	return r
}

// beginMessage starts a message into a queue pair's receive.
func (s *responder) beginMessage(r *receive, request *wire.Request, payload []byte) bool {
	r.accept(&envelope{peer: s.peer, flags: Flags(request.Flags) & (HasData | Solicited), data: request.Data, length: request.Length})
	r.sourceQP = request.SourceQP
	switch {
	case !r.guard.IsOpen():
		s.failReceive(r, ErrLocalAccess, ErrRemoteBuffer)
	case request.Length > r.into.Length():
		s.failReceive(r, ErrTruncated, ErrInvalid)
	default:
		s.arrival = arrival{receive: r, length: request.Length}
		return s.arrive(request, payload, r.into, r.guard)
	}
	return true
}

// authorize returns the region that a request may use, or refuses it. An empty request needs none.
func (s *responder) authorize(request *wire.Request, access Access) (region *mr.Region, ok bool) {
	domain := s.peer.endpoint.domain
	if qp := s.qp; qp != nil {
		domain = qp.domain
		s.writeHasData = Verb(request.Verb) == Write && request.Flags&wire.HasData != 0
		if qp.attr.Access&access == 0 {
			domain = nil
		}
	}
	if domain != nil {
		region = domain.regions.Authorize(request.Key, request.Address, request.Length, uint8(access))
	}
	if region == nil && request.Length > 0 {
		s.reject(ErrAccess)
		return nil, false
	}
	return region, true
}

// succeed notes that the latest request is done. One Reply a pass covers them all.
func (s *responder) succeed() {
	const replyDelay = 500 * time.Microsecond
	s.done, s.owesReply = s.number, true
	switch e := s.peer.endpoint; {
	case s.isUnhurried && !e.closing:
		if !s.lateReply.IsRunning() {
			e.clock.Start(&s.lateReply, e.clock.Read()+replyDelay)
		}
	case !s.isListed:
		s.isListed, e.owing = true, append(e.owing, s)
	}
}

func (s *responder) sendOwedReply() {
	if s.owesReply {
		s.reply(wire.Reply{Number: s.done})
	}
}

// refuse answers the latest request with an error.
func (s *responder) refuse(status Status) {
	s.reply(wire.Reply{Status: uint8(status), Number: s.number})
	s.isSkipping = s.qp != nil
}

func (s *responder) reply(reply wire.Reply) {
	if qp := s.qp; qp != nil {
		reply.DestQP, reply.SourceQP, reply.RNRTimer = qp.remote, qp.number, qp.attr.RNRTimer
	}
	reply.Round, s.owesReply = s.round, false
	if s.peer.isEstablished() {
		reply.Put(s.peer.addControl(wire.KindReply, wire.ReplySize))
	}
}

// reject refuses a request that should not have been made, which fails an RC queue pair.
func (s *responder) reject(status Status) {
	qp := s.qp
	switch {
	case qp == nil || qp.qpType != RC:
		s.refuse(status)
	case status == ErrAccess && s.writeHasData && qp.receives.posted > 0:
		// The receive that the write would have used up carries the error, in place of an event.
		s.failReceive(qp.receives.take(qp), status, status)
	default:
		s.refuse(status)
		qp.failWithEvent(status)
	}
}

// failReceive ends a receive that cannot take its message, and with it the queue pair, if it has one.
// The sender is told answer.
func (s *responder) failReceive(r *receive, status, answer Status) {
	qp := r.qp
	r.status = status
	if s.qp != nil {
		s.refuse(answer)
	}
	isFatal := s.qp != nil || qp != nil && status == ErrLocalAccess
	if isFatal {
		qp.failed.Store(true)
	}
	s.peer.endpoint.finishReceive(r)
	if isFatal {
		qp.flush()
	}
}

// abandon drops the request that is arriving. A receive that it took waits for the next message.
func (s *responder) abandon() {
	s.cancelOffer()
	r := s.arrival.receive
	if s.arrival.write != nil {
		r = s.write.receive
	}
	s.arrival = arrival{}
	if r != nil {
		r.qp.receives.putBack(r)
	}
}

package fabric

// The receive path, from the top. Receive posts a buffer, unless a stored message takes it. Package
// conn hands each frame, in order, to dispatch. onEager matches a message with a receive, or has it
// stored; land places its payload, frame by frame; finishReceive reports the completion. All of it
// runs under the endpoint's lock, and every byte of a frame is untrusted.

import (
	"odl/fabric/internal/ring"
	"odl/fabric/internal/wire"
)

// Receive posts a receive. Messages from one peer match in the order sent.
func (e *Endpoint) Receive(r *Receive) error {
	e.lock()
	defer e.unlock()
	if status := e.postReceive(r); status != OK {
		return status
	}
	e.endPost(0)
	return nil
}

// ReceiveAll posts receives in order, at less cost for each. It stops at the first that Receive
// would refuse, and returns how many it posted.
func (e *Endpoint) ReceiveAll(list []Receive) (n int) {
	e.lock()
	defer e.unlock()
	for n < len(list) && e.postReceive(&list[n]) == OK {
		n++
	}
	if n > 0 {
		e.endPost(0)
	}
	return n
}

func (e *Endpoint) postReceive(from *Receive) Status {
	if status := from.check(e); status != OK {
		return status
	}
	r := e.newReceive(from)
	setPattern(&r.entry, from)
	if e.messages.count > 0 && e.takeStored(r) {
		return OK
	}
	// Connecting to the source is how we learn of its death.
	if p := r.peer; p != nil && !p.isEstablished() && !p.inGrace() {
		if status := p.reach(); status != OK {
			e.abandonReceive(r, status)
			return OK
		}
	}
	e.posted.of(r.flags).AddReceive(&r.entry)
	e.seekFor(r)
	return OK
}

// dispatch takes a sequenced frame. It reports false if the peer has broken the protocol.
func (p *Peer) dispatch(kind wire.Kind, body []byte) (ok bool) {
	if kind&wire.Urgent != 0 {
		p.endpoint.driver.OneSidedFrames++
	}
	switch kind.Base() {
	case wire.KindEager:
		ok = p.onEager(body)
	case wire.KindContinuation:
		ok = p.onContinuation(body)
	case wire.KindRTS:
		ok = p.onRTS(body)
	case wire.KindCTS:
		ok = p.onCTS(body)
	case wire.KindData:
		ok = p.onData(body)
	case wire.KindRequest:
		ok = p.onRequest(body)
	case wire.KindReply:
		ok = p.onReply(body)
	case wire.KindReturn:
		ok = p.onReturn(body)
	case wire.KindHint:
		ok = p.onHint(body)
	case wire.KindSeek:
		ok = p.onSeek(body)
	case wire.KindFound:
		ok = p.onFound(body)
	case wire.KindLease:
		ok = p.onLease(body)
	default:
		ok = p.onWord(kind.Base(), body)
	}
	return ok && p.controls.prompted <= maxPrompted
}

func (p *Peer) onWord(kind wire.Kind, body []byte) bool {
	word, ok := wire.ParseWord(body)
	switch {
	case !ok:
		return false
	case kind == wire.KindCredit:
		return p.onCredit(word)
	case kind == wire.KindRefund:
		return p.onRefund(word)
	case kind == wire.KindRecall:
		p.onRecall(word)
	default:
		p.onWaiting(word)
	}
	return true
}

func (p *Peer) onEager(body []byte) bool {
	var eager wire.Eager
	payload, ok := eager.Parse(body)
	length, s := uint64(eager.Length), &p.responder
	if !ok || length > eagerLimit || s.arrival.isActive() || !p.debit(costOfMessage(length)) {
		return false
	}
	e := p.endpoint
	if len(payload) == int(length) && e.receiveAtOnce(p, &eager, payload) {
		p.topUp()
		return true
	}
	envelope := envelope{p, Flags(eager.Flags) & wireFlags, eager.Tag, eager.Data, length}
	if r := e.matchPosted(&envelope); r != nil {
		s.arrival = arrival{receive: r, length: length}
	} else if !e.closing {
		s.arrival = arrival{message: e.storeEager(&envelope), length: length}
	} else {
		p.topUp()
		return true
	}
	p.topUp()
	return s.land(payload)
}

// receiveAtOnce completes the oldest receive with a whole message, if they match and it is a plain one.
func (e *Endpoint) receiveAtOnce(p *Peer, eager *wire.Eager, payload []byte) bool {
	found := e.posted.tagged.OldestReceive(p.source, eager.Tag)
	if found == nil || eager.Flags&wire.Tagged == 0 {
		return false
	}
	r := found.Value
	if r.flags != Tagged || len(r.guard) > 0 || len(r.into) != 1 || len(payload) > len(r.into[0]) {
		return false
	}
	e.posted.tagged.RemoveReceive(found)
	ring.Copy(r.into[0], payload)
	c := &e.completion
	c.Event, c.Verb, c.Status, c.Flags, c.SourceChannel, c.Peer = Received, Send, OK, Flags(eager.Flags)&wireFlags, 0, p
	c.Cookie, c.Tag, c.Data = r.cookie, eager.Tag, eager.Data
	c.Length, c.Overflow, c.Buffer = uint64(len(payload)), 0, r.into[0]
	e.report(e.handler)
	e.releaseReceive(r)
	return true
}

// matchPosted returns the receive for a new message, or nil if none accepts it.
func (e *Endpoint) matchPosted(message *envelope) *receive {
	table := e.posted.of(message.flags)
	message.tag = matchTag(message.flags, message.tag)
	found := table.FindReceive(message.peer.source, message.tag)
	if found == nil {
		return nil
	}
	r, isUsedUp := e.carve(found.Value, message.length)
	if isUsedUp {
		table.RemoveReceive(found)
	}
	r.accept(message)
	return r
}

// arrival is a message or a write whose frames are arriving. It goes to one of three places.
type arrival struct {
	receive *receive
	message *storedMessage
	write   *inboundWrite

	length, offset uint64
}

func (a *arrival) isActive() bool { return a.receive != nil || a.message != nil || a.write != nil }

func (p *Peer) onContinuation(body []byte) bool {
	var continuation wire.Continuation
	payload, ok := continuation.Parse(body)
	s := &p.responder
	if continuation.SourceQP != 0 {
		qp := p.qpFor(continuation.DestQP, continuation.SourceQP)
		if qp == nil {
			return ok
		}
		s = &qp.responder
	}
	// With nothing arriving, this is the rest of something that was refused or discarded.
	return ok && (!s.arrival.isActive() || s.land(payload))
}

// land places the next part of what is arriving. It reports false if that is more than was announced.
func (s *responder) land(payload []byte) bool {
	a := s.arrival
	if uint64(len(payload)) > a.length-a.offset || s.offer != nil {
		return false
	}
	s.arrival.offset += uint64(len(payload))
	isLast := s.arrival.offset == a.length
	switch {
	case a.receive != nil:
		s.landInReceive(a.receive, payload, a.offset, isLast)
	case a.write != nil:
		s.landWrite(payload, a.offset, isLast)
	default:
		a.message.Value.fill(payload, a.offset, isLast)
	}
	if isLast {
		s.arrival = arrival{}
	}
	return true
}

func (s *responder) landInReceive(r *receive, payload []byte, offset uint64, isLast bool) {
	placed := r.guard.Fill(func() { r.into.Scatter(payload, offset) }) || len(payload) == 0 && r.guard.IsOpen()
	if placed && !isLast {
		return
	}
	s.arrival = arrival{}
	if !placed {
		s.failReceive(r, ErrLocalAccess, ErrRemoteBuffer)
		return
	}
	if s.qp != nil {
		s.succeed()
	}
	s.peer.endpoint.finishReceive(r)
}

// finishReceive reports a receive that has its message, or has failed.
func (e *Endpoint) finishReceive(r *receive) {
	if r.isPulling {
		r.peer.pulls--
		e.grants.unpin(&r.grant, r.status)
	}
	c := e.describeReceived(r)
	isReported := r.flags&Silent == 0 || r.status != OK
	multi := r.multi.leaveParent()
	isReleased := multi != nil && isReported && multi.status == OK
	if isReleased {
		c.Flags |= Released
	}
	if isReported {
		e.report(e.handlerOf(r.qp))
	}
	e.releaseReceive(r)
	if multi == nil {
		return
	}
	if !isReleased {
		*c = Completion{Event: BufferReleased, Status: multi.status, Flags: multi.flags | Released, Cookie: multi.cookie}
		e.report(e.handler)
	}
	e.releaseReceive(multi)
}

// describeReceived fills in e.completion. A literal would be built aside and copied.
func (e *Endpoint) describeReceived(r *receive) *Completion {
	capacity := r.into.Length()
	if r.length > capacity {
		r.status.note(ErrTruncated)
	}
	c := &e.completion
	*c = Completion{}
	c.Event, c.Status, c.Flags, c.Peer, c.SourceChannel = Received, r.status, r.flags, r.peer, uint32(r.sourceQP)
	c.Cookie, c.Tag, c.Data = r.cookie, r.tag, r.data
	if r.status == OK || r.status == ErrTruncated {
		c.Length = min(r.length, capacity)
		c.Overflow = r.length - c.Length
	}
	if len(r.into) > 0 {
		c.Buffer = r.into[0]
	}
	return c
}

// failArrival ends what a peer that is down had begun to send. A stored message fails when it is taken.
func (s *responder) failArrival(status Status) {
	if r := s.arrival.receive; r != nil && r.qp == nil {
		s.arrival = arrival{}
		r.status.note(status)
		s.peer.endpoint.finishReceive(r)
	}
	s.abandon()
	s.owesReply = false
}

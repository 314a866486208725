package fabric

// The send path, from the top. Post sends a short message at once, or else queues an operation.
// flow.go gives the queue turns; in each, step sends one frame of its first operation. finish reports
// the completion. All of it runs under the endpoint's lock.

import (
	"odl/fabric/internal/conn"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/ring"
	"odl/fabric/internal/slab"
	"odl/fabric/internal/wire"
)

// A message is eager if its payload follows its envelope at once. It costs credit: see budget.go.
const (
	eagerLimit = 32 << 10
	// eagerStart is where the payload begins in a message's first frame, and eagerRoom how much fits.
	eagerStart = wire.HeaderSize + wire.EagerSize
	eagerRoom  = wire.FrameSize - eagerStart
)

// The first flags of an Op cross the wire as they are.
const (
	wireFlags = Tagged | HasData | Solicited
	_         = uint(wireFlags-Flags(wire.Tagged|wire.HasData|wire.Solicited)) + uint(Flags(wire.Solicited)-Solicited)
)

// sendQueue holds operations whose frames leave in order: a peer's addressed ones, or a queue pair's.
type sendQueue struct {
	flow
	// qp is nil in a peer's main queue.
	qp    *QueuePair
	queue slab.List[operation]
	// await holds the requests that are out, until they are done.
	await slab.List[operation]
	// number is the last request's. round and restart are as in wire.Request.
	number, round uint32
	restart       bool
	// lastLongRead is the id of the latest long read that a queue pair has sent.
	lastLongRead uint64
	// lastOffer is that of the latest write or send that has offered a grant.
	lastOffer uint64
	leased    leasedOps
}

// Post starts an addressed operation. Unless it returns an error, which is a Status, exactly one
// Sent completion follows, perhaps before it returns. A dead peer is such a completion.
func (e *Endpoint) Post(op *Op) error {
	length, status := op.check()
	if status != OK {
		return status
	}
	p := op.Peer
	if p == nil || p.endpoint != e {
		return ErrInvalid
	}
	e.lock()
	defer e.unlock()
	switch {
	case e.closing:
		return ErrClosed
	case op.Verb == Send && p.sendAtOnce(op, length):
		e.driver.EndCall(false)
	case e.backlog >= MaxBacklog && !p.main.queue.IsEmpty(), op.Flags&Inject != 0 && !p.admitInject(op.Verb, length):
		return ErrAgain
	default:
		p.enqueue(p.newAddressed(op, length))
		e.endPost(op.Flags)
	}
	return nil
}

// isClear reports whether a new message would be the next frame to the peer.
//
// While sends are parked, either the credit is 0 or the main queue has one of them.
func (p *Peer) isClear() bool {
	return p.isEstablished() && p.main.queue.IsEmpty() && p.longReads == 0 && p.onTrial == nil &&
		p.main.leased.lease == nil && (p.main.lastOffer == 0 || !p.awaitsOffer(&p.main)) &&
		p.controls.isEmpty() && !p.conn.MustGoFirst()
}

// sendAtOnce sends an eager message straight from the caller's buffer, if nothing is in its way.
// It makes an operation only of what the ring has no room for.
func (p *Peer) sendAtOnce(op *Op, length uint64) bool {
	if length > eagerLimit || op.Flags&(Delivered|Matched|Fence) != 0 || len(op.Regions) > 0 || !p.isClear() {
		return false
	}
	e, cost := p.endpoint, costOfMessage(length)
	if cost > p.credit {
		return false
	}
	if p.conn.IsLossy() {
		e.clock.Read()
	}
	slot := p.conn.Reserve()
	if slot == nil {
		return false
	}
	p.openShortcut()
	sent := min(length, eagerRoom)
	frame := slot[:eagerStart+sent]
	if len(op.Buffer) == 1 {
		// The call to Gather would add 3% to a short send.
		ring.Copy(frame[eagerStart:], op.Buffer[0])
	} else {
		mr.Segments(op.Buffer).Gather(frame[eagerStart:], 0)
	}
	putEager(frame, op.Flags, length, op.Tag, op.Data)
	p.credit -= cost
	p.conn.Send(frame, wire.KindEager, wire.EagerSize)
	if sent < length {
		sent = p.sendRest(op.Buffer, sent, length)
	}
	p.afterLastMessage = p.conn.NextSeq()
	if op.Flags&More == 0 {
		p.conn.Flush()
	} else {
		p.wake()
	}
	if sent < length {
		rest := p.newAddressed(op, length)
		rest.started, rest.offset = true, sent
		p.enqueue(rest)
	} else if op.Flags&Silent == 0 {
		e.completion = Completion{
			Event: Sent, Flags: op.Flags, Peer: p, Cookie: op.Cookie, Length: length, Tag: op.Tag, Data: op.Data,
		}
		e.report(e.handler)
	}
	return true
}

func putEager(frame []byte, flags Flags, length, tag, data uint64) {
	// Field by field: Go builds a literal aside and copies it, with loads that stall on its stores.
	var eager wire.Eager
	eager.Flags, eager.Length, eager.Tag, eager.Data = wire.Flags(flags&wireFlags), uint32(length), tag, data
	eager.Put(frame[wire.HeaderSize:])
}

// sendRest sends Continuation frames while there is room, and returns how far it got.
func (p *Peer) sendRest(buffer mr.Segments, sent, length uint64) uint64 {
	const start = wire.HeaderSize + wire.ContinuationSize
	for sent < length {
		slot := p.conn.Reserve()
		if slot == nil {
			break
		}
		size := min(length-sent, wire.FrameSize-start)
		buffer.Gather(slot[start:start+size], sent)
		new(wire.Continuation).Put(slot[wire.HeaderSize:])
		p.conn.Send(slot[:start+size], wire.KindContinuation, wire.ContinuationSize)
		sent += size
	}
	return sent
}

func (p *Peer) newAddressed(from *Op, length uint64) *operation {
	op := p.endpoint.newOperation(from, p, length)
	if op.flags&Inject != 0 {
		p.holdInject(op)
	}
	return op
}

// enqueue adds an operation to the peer's main queue.
func (p *Peer) enqueue(op *operation) {
	if status := p.reach(); status != OK {
		p.finish(op, status)
		return
	}
	p.closeShortcut()
	p.endpoint.backlog++
	p.main.queue.Push(&op.node)
	p.activate(&p.main.flow)
}

// dequeue takes the first operation out of a queue.
func (p *Peer) dequeue(q *sendQueue) *operation {
	if q.qp == nil {
		p.endpoint.backlog--
	}
	return q.queue.Pop()
}

// resume gives a queue turns again, after what it may have waited for.
func (p *Peer) resume(q *sendQueue) {
	if !q.queue.IsEmpty() {
		p.activate(&q.flow)
	}
}

// endPost ends a call that may have queued frames.
func (e *Endpoint) endPost(flags Flags) {
	if len(e.budget.stalled) > 0 {
		e.relieve()
	}
	if len(e.busy) > 0 && flags&More == 0 {
		e.port.UpdateClock()
		e.transmit()
	}
	e.driver.EndPost()
}

func (q *sendQueue) step(p *Peer) (result outcome, more bool) {
	return p.sendFrom(q), !q.queue.IsEmpty()
}

// sendFrom sends the next frame of a queue's first operation.
func (p *Peer) sendFrom(q *sendQueue) outcome {
	op := q.queue.First()
	if op == nil || !op.started && p.holdsBack(q, op) {
		return heldBack
	}
	if q.qp != nil && op.status != OK {
		return q.qp.failInTurn(op)
	}
	if len(p.leases) > 0 && !op.started {
		if isStarted, mustWait := p.sendLeased(q, op); isStarted {
			return sentOne
		} else if mustWait {
			return heldBack
		}
	}
	slot, isMessage := p.conn.Reserve(), op.isMessage()
	switch {
	case slot == nil:
		return noRoom
	case op.started:
		p.sendContinuation(slot, q, op)
	case isMessage:
		p.sendMessage(slot, op)
	case !op.isDatagram() && !p.requests.coversAny():
		return setAside
	default:
		p.sendRequest(slot, q, op)
	}
	if isMessage {
		p.afterLastMessage = p.conn.NextSeq()
	}
	return sentOne
}

// sendMessage sends the first frame of an addressed Send, or parks it.
func (p *Peer) sendMessage(slot []byte, op *operation) {
	cost := op.cost()
	switch {
	case op.paid:
		p.paidSends--
	case p.parked != nil || cost > p.credit:
		p.park(slot)
		return
	default:
		p.credit -= cost
	}
	if op.needsRendezvous() {
		p.sendRTS(slot, p.dequeue(&p.main))
	} else {
		putEager(slot, op.flags, op.length, op.tag, op.data)
		if !p.sendPart(slot, wire.KindEager, wire.EagerSize, &p.main, op) {
			p.credit += cost
		}
	}
	p.resumeParked()
}

func (p *Peer) sendContinuation(slot []byte, q *sendQueue, op *operation) {
	var body wire.Continuation
	if q.qp != nil {
		body.DestQP, body.SourceQP = q.qp.remote, q.qp.number
	}
	body.Put(slot[wire.HeaderSize:])
	p.sendPart(slot, wire.KindContinuation, wire.ContinuationSize, q, op)
}

// sendPart adds payload to a frame of a message or a request, and sends it. After the last frame the
// operation leaves its queue. It reports false if the operation's memory is gone.
func (p *Peer) sendPart(slot []byte, kind wire.Kind, bodySize int, q *sendQueue, op *operation) bool {
	start := wire.HeaderSize + bodySize
	part, source, ok := op.next(slot[start:])
	if !ok {
		p.failForMemory(q, op)
		return false
	}
	isLast := op.offset == op.length
	awaitsReply := op.verb != Send || q.qp != nil
	awaitsAck := !awaitsReply && op.flags&Delivered != 0
	if op.verb != Send {
		kind |= wire.Urgent
	} else if isLast && awaitsAck {
		kind |= wire.AckNow
	}
	var loan *conn.Loan
	if awaitsReply || awaitsAck {
		// An operation that waits for the peer anyway can lend its memory, which saves a copy.
		loan = &op.loan
	}
	p.conn.SendLent(slot[:start+len(part)], kind, bodySize, loan, source)
	if !isLast {
		return true
	}
	p.dequeue(q)
	switch {
	case awaitsReply:
		q.await.Push(&op.node)
		p.retire(q)
	case awaitsAck:
		op.ackedBy = p.conn.NextSeq()
		p.unackedSends.Push(&op.node)
	default:
		p.finish(op, OK)
	}
	return true
}

// failForMemory ends an operation whose buffer is gone. A queue pair does so in the operation's turn.
func (p *Peer) failForMemory(q *sendQueue, op *operation) {
	op.status.note(ErrLocalAccess)
	switch {
	case q.qp != nil:
	case op.started:
		// The peer waits for the rest, which cannot be made.
		p.conn.FailLater(conn.ErrMemoryGone)
	default:
		p.finish(p.dequeue(q), OK)
	}
}

// onAcknowledged ends what has waited for the peer to have its frames.
func (p *Peer) onAcknowledged(ack uint32) {
	covers := func(seq uint32) bool { return int32(ack-seq) >= 0 }
	for !p.unackedSends.IsEmpty() && covers(p.unackedSends.First().ackedBy) {
		p.finish(p.unackedSends.Pop(), OK)
	}
	for !p.unackedResponses.IsEmpty() && covers(p.unackedResponses.First().ackedBy) {
		p.finishResponse(p.unackedResponses.Pop(), OK)
	}
}

// finish ends an operation of the main queue, which is in no list, and reports it.
func (p *Peer) finish(op *operation, status Status) {
	op.status.note(status)
	if p.isEstablished() {
		// A fenced operation may have been waiting for this one.
		p.resume(&p.main)
	}
	if op.state == inRendezvous {
		p.endRendezvous(op)
	}
	if op.charge != 0 {
		p.releaseInject(op)
	}
	if op.isLongRead() && op.started {
		p.longReads -= op.result.expected
	}
	if op == p.onTrial {
		p.onTrial = nil
	}
	if op.isDatagram() {
		// A datagram promises nothing, so it does not fail for its peer's sake.
		op.status = OK
	}
	p.endpoint.reportSent(op)
	p.endpoint.releaseOperation(op)
}

func (e *Endpoint) reportSent(op *operation) {
	if op.grant != nil {
		e.grants.unpin(&op.grant, op.status)
	}
	if op.flags&Silent != 0 {
		// An injected message counts as sent once it is posted. If its receiver closes without taking it,
		// that is no more an error than if the message had already been waiting there.
		excused := op.status == ErrPeerClosed && op.flags&Inject != 0 && op.verb == Send && op.qp == nil
		if op.status == OK || excused {
			return
		}
	}
	c := &e.completion
	*c = Completion{}
	c.Event, c.Verb, c.Status, c.Flags, c.Peer = Sent, op.verb, op.status, op.flags, op.peer
	c.Cookie, c.Tag, c.Data, c.Length = op.cookie, op.tag, op.data, op.span()
	e.report(e.handlerOf(op.qp))
}

// failSends ends what we were sending to a peer that is down.
func (p *Peer) failSends(status Status) {
	for _, list := range [...]*slab.List[operation]{&p.unackedSends, &p.main.await} {
		for !list.IsEmpty() {
			p.finish(list.Pop(), status)
		}
	}
	p.failResponses(status)
	p.failParked(status)
	for !p.main.queue.IsEmpty() {
		p.finish(p.dequeue(&p.main), status)
	}
	p.failOperationsInNoList(status)
}

// failOperationsInNoList ends those that only a frame from the peer would find.
func (p *Peer) failOperationsInNoList(status Status) {
	if p.rendezvous == 0 && p.longReads == 0 {
		return
	}
	for op := range p.endpoint.operations.All() {
		if op.peer == p && (op.state == inRendezvous || op.state == reading) {
			p.finish(op, status)
		}
	}
}

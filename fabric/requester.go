package fabric

// The requester's side of writes, reads, atomic operations and queue pairs' sends. The peer carries
// them out in order, and one Reply covers every request up to the one that it names.

import (
	"odl/fabric/internal/slab"
	"odl/fabric/internal/wire"
)

func (p *Peer) sendRequest(slot []byte, q *sendQueue, op *operation) {
	var request wire.Request
	request.Offer = p.offerRequest(op)
	request.Flags, request.Verb = wire.Flags(op.flags&(HasData|Solicited)), uint8(op.verb)
	request.Sink, request.Key, request.Address, request.Length, request.Data = op.id, op.key, op.address, op.span(), op.data
	if op.verb == Atomic {
		request.Operator, request.Datatype = uint8(op.operator), uint8(op.datatype)
		if op.result.expected > 0 {
			request.Flags |= wire.Fetch
		}
	}
	if op.isDatagram() {
		request.Flags |= wire.Datagram
		request.DestQP, request.SourceQP = op.destQP, op.sourceQP
	} else {
		q.number++
		op.number, request.Number, request.Round = q.number, q.number, q.round
		if p.noteOrder(q, op) {
			request.Flags |= wire.OnTrial
		}
	}
	if q.qp != nil {
		request.DestQP, request.SourceQP = q.qp.remote, q.qp.number
		if op.flags&Unhurried != 0 && op.verb <= Write && !q.qp.usesFences {
			request.Flags |= wire.Unhurried
		}
		if q.restart {
			request.Flags |= wire.Restart
			q.restart = false
		}
	}
	request.Put(slot[wire.HeaderSize:])
	if request.Offer != 0 {
		p.sendOffer(slot, q, op)
	} else if !p.sendPart(slot, wire.KindRequest, wire.RequestSize, q, op) || request.Flags&wire.Datagram != 0 {
		return
	}
	p.requests.spent += requestCost(Verb(request.Verb), request.Length)
}

func (p *Peer) onReply(body []byte) bool {
	var reply wire.Reply
	if !reply.Parse(body) || !p.mayReply(&reply) {
		return false
	}
	switch {
	case reply.DestQP == 0:
		p.takeReply(&p.main, &reply)
	case reply.Resume || reply.Ask:
		p.onReceiveCredit(&reply)
	default:
		if qp := p.qpFor(reply.DestQP, reply.SourceQP); qp != nil && reply.Round == qp.sends.round {
			p.takeReply(&qp.sends, &reply)
		}
	}
	return true
}

// mayReply reports whether a Reply has a status that the peer may give.
func (p *Peer) mayReply(reply *wire.Reply) bool {
	switch status := Status(reply.Status); {
	case status != ErrAgain && status != needsOffer:
		return status <= ErrNoQueuePair
	case reply.DestQP != 0:
		return true
	case status == needsOffer:
		return false
	case p.awaitsOffer(&p.main):
		return p.main.number == reply.Number
	}
	return p.onTrial != nil && p.onTrial.number == reply.Number
}

func (p *Peer) takeReply(q *sendQueue, reply *wire.Reply) {
	if q.leased.lease != nil {
		// No request is out.
		return
	}
	status := Status(reply.Status)
	named, before := q.succeedBefore(reply.Number)
	// A long request may be refused while it is still being sent.
	if op := q.queue.First(); named == nil && status != OK && op != nil && op.started && op.number == reply.Number {
		named = op
	}
	switch {
	case named == nil:
	case status != OK && p.retryOffer(named, status):
		q.rewind(before)
		if q.qp == nil {
			p.endpoint.backlog++
		}
	case status != OK && q.qp != nil:
		if status > ErrNoQueuePair {
			reply.Status = uint8(ErrAccess)
		}
		q.rewind(before)
		q.qp.refused(named, reply)
	case status == ErrAgain:
		// It was on trial, so nothing was sent after it.
		q.rewind(before)
		named.refusal = status
		p.endpoint.backlog++
	default:
		named.replied = true
		named.status.note(status)
	}
	if named == p.onTrial {
		p.onTrial = nil
	}
	p.retire(q)
}

// succeedBefore marks the requests before a number as replied to. It returns the request that has the
// number, and the last one before it. Either may be nil.
func (q *sendQueue) succeedBefore(number uint32) (named *operation, before *slab.Node[operation]) {
	for op := q.await.First(); op != nil && int32(number-op.number) >= 0; op = op.node.Next() {
		if op.number == number {
			return op, before
		}
		op.replied, before = true, &op.node
	}
	return nil, before
}

// rewind puts the requests after last, or with nil all of them, back in the queue.
func (q *sendQueue) rewind(last *slab.Node[operation]) {
	q.queue.Prepend(q.await.CutAfter(last))
	for op := q.queue.First(); op != nil && op.started; op = op.node.Next() {
		op.started, op.replied, op.offset = false, false, 0
	}
	q.round++
	q.restart = true
}

// onResult is called when a Data frame has landed for a Read or an Atomic.
func (p *Peer) onResult(op *operation) {
	switch {
	case op.result.moved < op.result.expected && op.status == OK:
	case op.state == reading:
		p.finish(op, OK)
	case op.qp != nil:
		p.retire(&op.qp.sends)
	default:
		p.retire(&p.main)
	}
}

// retire completes, in order, the requests that are done. A long addressed read steps aside to wait
// for its Data, so that it does not hold up the completion of short ones.
func (p *Peer) retire(q *sendQueue) {
	for op := q.await.First(); op != nil; op = q.await.First() {
		done := op.status != OK || op.replied && op.result.moved == op.result.expected
		if !done && (q.qp != nil || !op.replied || !op.isLongRead()) {
			break
		}
		q.await.Pop()
		switch {
		case !done:
			op.state = reading
		case q.qp == nil:
			p.finish(op, OK)
		default:
			q.qp.finish(op)
		}
	}
	p.resume(q)
}

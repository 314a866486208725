package fabric

// The requester's side of leases: writes and reads that send no request.
//
// They bypass the responder, so the send queue keeps their order with its other operations. One starts
// only when all before it are over, and nothing follows it until it is, but more long ones of its kind.
// If a lease fails, the operations that have not ended go back into the queue, and become requests.

import (
	"slices"

	"odl/fabric/internal/fetch"
	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

// heldLease is a lease that a peer has offered to one of our send queues.
type heldLease struct {
	wire.Lease
	queue *sendQueue
	// isGivenUp says that it goes back to its owner once the queue has stopped using it.
	isGivenUp bool
}

// leasedOps is a send queue's use of leases.
type leasedOps struct {
	stream fetch.Stream
	// lease is the one that all of the stream uses. It is nil while that is empty.
	lease *heldLease
	// isLong says that they are long ones. hasFailed says that one has to be made again.
	isLong, hasFailed bool
	// Short operations in a burst are faster as requests, which do not wait for each other. So once one
	// has held another up, the next shy of them take no lease. shyness is what that was last set to.
	shy, shyness uint16
}

func (p *Peer) holdLease(offer *wire.Lease) bool {
	if len(p.leases) >= maxLeases || offer.Length > link.MaxGrant {
		return false
	}
	l := &heldLease{Lease: *offer, queue: &p.main}
	p.leases = append(p.leases, l)
	if offer.DestQP == 0 {
		return true
	}
	if qp := p.qpFor(offer.DestQP, offer.SourceQP); qp != nil {
		l.queue = &qp.sends
	} else {
		p.giveUpLeases(func(other *heldLease) bool { return other == l })
		p.controls.markPrompted()
	}
	return true
}

// giveUpLeases stops using some leases, and gives back each given-up one that is not in use.
func (p *Peer) giveUpLeases(isChosen func(*heldLease) bool) {
	p.leases = slices.DeleteFunc(p.leases, func(l *heldLease) bool {
		l.isGivenUp = l.isGivenUp || isChosen(l)
		isFree := l.isGivenUp && l.queue.leased.lease != l
		if isFree {
			p.sendLease(&wire.Lease{Step: wire.GiveBack, Handle: l.Handle})
		}
		return isFree
	})
}

// leaseFor returns a lease that allows an operation, or nil.
func (p *Peer) leaseFor(q *sendQueue, op *operation) *heldLease {
	length, access := op.span(), AllowWrite
	if op.verb == Read {
		access = AllowRead
	}
	if op.verb != Write && op.verb != Read || op.flags&HasData != 0 || length == 0 || op.offering != mayOffer || op.grant != nil ||
		op.status != OK || op.loan.Guard.IsOpaque() || p.endpoint.grants.from == 0 {
		return nil
	}
	// The newest comes first, and the one in use before that.
	var found *heldLease
	for _, l := range p.leases {
		if l.queue == q && !l.isGivenUp && Access(l.Access)&access != 0 && covers(&l.Lease, op.key, op.address, length) &&
			(l.ForShort || length >= p.endpoint.grants.from) && (found == nil || found != q.leased.lease) {
			found = l
		}
	}
	return found
}

// waitsForLeased reports whether an operation must wait for the leased ones before it.
func (p *Peer) waitsForLeased(q *sendQueue, op *operation) bool {
	const leastShyness, mostShyness = 64, 1 << 15
	l := &q.leased
	switch {
	case l.lease == nil:
		return false
	case !l.isLong && l.shy == 0:
		l.shyness = min(max(l.shyness, leastShyness/2), mostShyness/2) * 2
		l.shy = l.shyness
	}
	return !l.isLong || l.hasFailed || op.verb != q.await.First().verb || op.span() < p.endpoint.grants.from ||
		p.leaseFor(q, op) != l.lease
}

// mayBypass reports whether the responder has carried out all that the queue has sent.
func (p *Peer) mayBypass(q *sendQueue) bool {
	if q.qp != nil {
		return q.await.IsEmpty() && !q.restart
	}
	return q.await.IsEmpty() && p.conn.IsAcknowledged(p.afterLastMessage)
}

// sendLeased starts a queue's first operation on a lease, if it can. Otherwise it reports whether the
// operation has to wait for the leased ones that are out.
func (p *Peer) sendLeased(q *sendQueue, op *operation) (isStarted, mustWait bool) {
	use := &q.leased
	isBusy, isLong := use.lease != nil, op.span() >= p.endpoint.grants.from
	l := p.leaseFor(q, op)
	switch {
	case l == nil:
		return false, isBusy
	case !isLong && use.shy > 0:
		use.shy--
		return false, isBusy
	case !isBusy && !p.mayBypass(q) || !p.startLeased(q, op, l):
		return false, isBusy
	}
	use.lease, use.isLong = l, isLong
	op.started, op.isLeased = true, true
	q.await.Push(&p.dequeue(q).node)
	return true, false
}

func (p *Peer) startLeased(q *sendQueue, op *operation, l *heldLease) bool {
	length, theirs := op.span(), fetch.Place{Handle: l.Handle, Offset: uint32(op.address - l.Address)}
	job := fetch.Transfer{Length: uint32(length)}
	var g *grant
	if op.verb == Read {
		job.Source, g = theirs, p.pin(op.result.into, op.loan.Guard, length, link.Sink)
	} else {
		job.Sink, job.ToPeer, job.IsWrite = theirs, true, true
		job.Bytes, job.Guard = op.from.Contiguous(0, length), op.loan.Guard
		if length > wire.FetchRoom || uint64(len(job.Bytes)) != length || length >= p.endpoint.grants.from {
			g = p.pin(op.from, op.loan.Guard, length, link.Source)
		} else {
			p.startTransfer(&q.leased.stream, &job, nil, op)
			return true
		}
	}
	if g != nil {
		p.startTransfer(&q.leased.stream, &job, g, op)
	}
	return g != nil
}

// transferEnded takes the end of a queue's oldest leased operation.
func (op *operation) transferEnded(p *Peer, isWhole bool) {
	q := &p.main
	if op.qp != nil {
		q = &op.qp.sends
	}
	use, l := &q.leased, q.leased.lease
	use.hasFailed = use.hasFailed || !isWhole
	if !use.hasFailed {
		op.replied, op.result.moved = true, op.result.expected
	}
	if use.stream.IsEmpty() {
		hasFailed := use.hasFailed
		use.lease, use.hasFailed = nil, false
		p.giveUpLeases(func(other *heldLease) bool { return hasFailed && other == l })
		if hasFailed {
			p.requeueLeased(q)
		}
	}
	p.retire(q)
}

// requeueLeased puts the operations that a lease has failed back in their queue.
func (p *Peer) requeueLeased(q *sendQueue) {
	failed := q.await.CutAfter(nil)
	for op := failed.First(); op != nil; op = op.node.Next() {
		op.started, op.isLeased = false, false
		if q.qp == nil {
			p.endpoint.backlog++
		}
	}
	q.queue.Prepend(failed)
}

// cancelLeased forgets the transfers of a queue whose operations are about to be failed.
func (q *sendQueue) cancelLeased() {
	for use := &q.leased; !use.stream.IsEmpty(); {
		use.stream.Transfers()[0].Owner.(*transfer).cancel()
	}
	q.leased.lease, q.leased.hasFailed = nil, false
}

// endGrants is for a queue pair that stops, or whose peer is down.
func (qp *QueuePair) endGrants() {
	if qp.peer == nil {
		return
	}
	qp.sends.cancelLeased()
	qp.peer.giveUpLeases(func(l *heldLease) bool { return l.queue == &qp.sends })
	qp.responder.cancelOffer()
	qp.responder.withdrawLeases()
	for _, list := range [...]*operation{qp.sends.await.First(), qp.sends.queue.First()} {
		for op := list; op != nil; op = op.node.Next() {
			qp.endpoint.grants.unpin(&op.grant, ErrFlushed)
		}
	}
}

package fabric

// A read returns what memory held at its place in its send queue, whatever follows it.
//
// The responder copies a short read when it arrives, so nothing has to wait for one. A long read is
// sent from the memory itself, and a lost frame is made from it again. So until the requester has
// all of it, the requester holds back whatever could change that memory or tell the responder's
// program that it may: writes, atomic operations and sends. On a queue pair short reads wait too,
// since its operations complete in order anyway.
//
// An addressed atomic operation does not wait for bulk reads unless it has to. Only the responder
// knows whether two keys name the same memory, so the operation goes ahead on trial, with the queue
// held behind it. If it would change what is still being read, the responder refuses it, and it is
// sent again after the reads.

import "odl/fabric/internal/slab"

const (
	// shortRead is the longest read that the responder copies.
	shortRead = 4096
	// bulkReadBytes is how much must be outstanding in long reads for a trial to be worth while.
	bulkReadBytes = 32 << 10
)

// isLongRead leaves out a leased read, which its queue waits for anyway.
func (op *operation) isLongRead() bool {
	return op.verb == Read && !op.isLeased && (op.result.expected > shortRead || op.isOffered)
}

// holdsBack reports whether a queue's first operation, which has not started, waits for earlier ones.
func (p *Peer) holdsBack(q *sendQueue, op *operation) bool {
	switch {
	case q.lastOffer != 0 && p.awaitsOffer(q), q.leased.lease != nil && p.waitsForLeased(q, op):
		return true
	case q.qp != nil:
		return !q.await.IsEmpty() && (op.flags&Fence != 0 || !op.isLongRead() && p.isReading(q)) || q.qp.mustWait(op)
	case p.onTrial != nil:
		return true
	case op.paid:
		// It was parked, so all that it had to wait for is over.
		return false
	case op.flags&Fence != 0:
		return !q.await.IsEmpty() || p.longReads > 0 || p.rendezvous > 0 || p.parked != nil || !p.unackedSends.IsEmpty()
	case p.longReads == 0 || op.verb == Read:
		return false
	}
	return op.verb != Atomic || op.flags&HasData != 0 || op.refusal != OK || p.longReads <= bulkReadBytes
}

// isReading reports whether a queue pair has a long read outstanding.
func (p *Peer) isReading(q *sendQueue) bool {
	op := p.endpoint.operations.Find(q.lastLongRead)
	return op != nil && op.started
}

// noteOrder records a request that later ones may have to wait for. It reports whether it is on trial.
func (p *Peer) noteOrder(q *sendQueue, op *operation) (onTrial bool) {
	switch {
	case q.qp != nil:
		if op.isLongRead() {
			q.lastLongRead = op.id
		}
	case op.isLongRead():
		p.longReads += op.result.expected
	case op.verb == Atomic && op.operator != Load && p.longReads > 0:
		p.onTrial = op
		return true
	}
	return false
}

// isBeingRead reports whether a frame of one of the peer's long reads may yet be made from memory.
func (p *Peer) isBeingRead(memory []byte) bool {
	for _, list := range [...]*slab.List[response]{&p.reads.queue, &p.unackedResponses} {
		for r := list.First(); r != nil; r = r.node.Next() {
			if r.isLongRead && r.from.Overlaps(memory) {
				return true
			}
		}
	}
	return p.isBeingPushed(memory)
}

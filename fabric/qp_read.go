package fabric

// The responses to the long reads of all a peer's queue pairs share one flow, so that however many
// there are, they delay other traffic by one frame. The flow holds only each queue pair's oldest, and
// those take turns, so a read does not wait for the reads of another queue pair.

import (
	"odl/fabric/internal/mr"
	"odl/fabric/internal/slab"
)

// servedReads are the long reads that a queue pair is answering.
type servedReads struct {
	// current is the one in the peer's flow, and waiting holds the later ones.
	current *response
	waiting slab.List[response]
	// lease is an empty region that guards each of them. Closing it ends them all.
	lease *mr.Region
}

func (qp *QueuePair) queueRead(r *response) {
	r.qp = qp
	qp.reads.waiting.Push(&r.node)
	if qp.reads.current == nil {
		qp.startRead()
		qp.peer.activate(&qp.peer.qpReads.flow)
	}
}

func (qp *QueuePair) startRead() {
	r := qp.reads.waiting.Pop()
	qp.reads.current = r
	if r != nil {
		qp.peer.qpReads.queue.Push(&r.node)
	}
}

// endReadTurn moves the queue pair to the back of the line, after its response has sent frames.
func (qp *QueuePair) endReadTurn() {
	if q := &qp.peer.qpReads.queue; q.First() == qp.reads.current {
		q.Push(&q.Pop().node)
	} else {
		qp.startRead()
	}
}

// disownReads leaves the responses to the peer's flow to end, when the queue pair and its peer part.
func (qp *QueuePair) disownReads() {
	for qp.reads.current != nil {
		qp.reads.current.qp = nil
		qp.startRead()
	}
}

// withdrawReads stops the reads that the queue pair is still serving from touching their memory.
func (qp *QueuePair) withdrawReads() {
	qp.reads.lease.Close()
	qp.disownReads()
	qp.peer.conn.ReclaimRegion(qp.reads.lease)
	qp.endpoint.revokeRegion(qp.reads.lease)
}

package fabric

import "odl/fabric/internal/slab"

// How a queue pair ends: by an error, by Fail, by Reset or by Close. Each way goes through flush.

// failInTurn ends the first queued operation, which has an error, once those before it are complete.
func (qp *QueuePair) failInTurn(op *operation) outcome {
	if !qp.sends.await.IsEmpty() {
		return heldBack
	}
	qp.sends.queue.Pop()
	qp.finish(op)
	return sentOne
}

func (qp *QueuePair) failOldest(status Status) {
	qp.endGrants()
	op := qp.sends.await.Pop()
	if op == nil {
		op = qp.sends.queue.Pop()
	}
	op.status.note(status)
	qp.failed.Store(true)
	qp.end(op, op.status)
	qp.flush()
}

func (qp *QueuePair) failWithEvent(status Status) {
	qp.failed.Store(true)
	qp.endpoint.completion = Completion{Event: QueuePairFailed, Status: status, Peer: qp.peer}
	qp.endpoint.report(qp.handler)
	qp.flush()
}

// Failed reports whether the queue pair has failed. A Handler may call it.
func (qp *QueuePair) Failed() bool { return qp.failed.Load() }

// FailLater is Fail for a Handler of this endpoint, which may call it. The queue pair stops at once,
// and its operations are flushed in the next pass. It reports false if the queue pair had failed already.
func (qp *QueuePair) FailLater() bool {
	if qp.closed || qp.failed.Swap(true) {
		return false
	}
	qp.ready = false
	qp.responder.cancelOffer()
	qp.responder.withdrawLeases()
	qp.pause(0)
	return true
}

// flush stops the queue pair, and ends its operations with ErrFlushed.
func (qp *QueuePair) flush() {
	e := qp.endpoint
	qp.ready, qp.waiting, qp.pendingErr = false, false, OK
	e.clock.Stop(&qp.retry)
	e.clock.Stop(&qp.responder.lateReply)
	qp.endGrants()
	if s := &qp.responder; qp.peer != nil {
		// The peer hears the outcome of all that it has sent, and does not wait for a receive.
		s.sendOwedReply()
		if s.arrival.isActive() {
			s.abandon()
			s.refuse(ErrNoQueuePair)
		}
		qp.endCredits()
	}
	if qp.qpType == UD {
		qp.flushDatagrams()
	}
	for _, list := range [...]*slab.List[operation]{&qp.sends.await, &qp.sends.queue} {
		for !list.IsEmpty() {
			qp.end(list.Pop(), ErrFlushed)
		}
	}
	for r := qp.own.take(qp); r != nil; r = qp.own.take(qp) {
		r.status = ErrFlushed
		e.finishReceive(r)
	}
}

// Fail ends every operation, and every receive in the queue pair's own queue, with ErrFlushed.
func (qp *QueuePair) Fail() {
	e := qp.endpoint
	e.lock()
	defer e.unlock()
	qp.failed.Store(true)
	if !e.closing {
		qp.flush()
		e.endPost(0)
	}
}

// Reset drops every operation with no completion, and returns to the state after OpenQueuePair.
func (qp *QueuePair) Reset() {
	qp.endpoint.lock()
	defer qp.endpoint.unlock()
	qp.reset()
}

func (qp *QueuePair) reset() {
	e := qp.endpoint
	if e.closed {
		return
	}
	handler := qp.handler
	qp.handler = nil
	qp.flush()
	if qp.peer != nil {
		qp.sends.unlist()
		qp.withdrawReads()
	}
	qp.handler, qp.peer, qp.delivered = handler, nil, false
	qp.failed.Store(false)
	e.endPost(0)
}

// Close resets the queue pair and frees its number. Its memory is not touched afterwards.
func (qp *QueuePair) Close() {
	e := qp.endpoint
	e.lock()
	defer e.unlock()
	if !qp.closed {
		qp.reset()
		qp.closed, e.qps.byNumber[qp.number] = true, nil
	}
}

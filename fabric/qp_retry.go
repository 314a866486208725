package fabric

// A queue pair's peer buffers nothing. If it cannot take a request it refuses it and skips those
// behind it; we then go back, and send them again when it has a receive or after a pause.

import (
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/wire"
)

// refused decides what becomes of a request that the peer did not take. It is first in the queue.
func (qp *QueuePair) refused(op *operation, reply *wire.Reply) {
	const minPause, maxPause = 100 * time.Microsecond, 50 * time.Millisecond
	status, now, limit := Status(reply.Status), qp.endpoint.clock.Read(), qp.attr.ReadyWait
	qp.sendCredit = sendCredit{}
	if status == ErrNoReceive {
		qp.peerRNRTimer = reply.RNRTimer
		// The requests before this one have succeeded, though they are not yet reported.
		for done := qp.sends.await.First(); done != nil && !qp.delivered; done = done.node.Next() {
			qp.delivered = done.needsReceive()
		}
		limit = qp.receiveWait()
	}
	if op.refusal != status {
		op.refusal, qp.refusedAt = status, now
	}
	giveUpAt := deadlineAfter(qp.refusedAt, limit)
	if status != ErrNoReceive && status != ErrNoQueuePair || now >= giveUpAt {
		op.status.note(status)
		return
	}
	retryAt := giveUpAt
	if status == ErrNoQueuePair {
		retryAt = min(giveUpAt, now+min(max(now-qp.refusedAt, minPause), maxPause))
	}
	qp.pause(retryAt)
}

// deadlineAfter returns when a wait ends. A negative wait never does.
func deadlineAfter(start, wait time.Duration) time.Duration {
	if wait < 0 {
		return clock.Never
	}
	return start + wait
}

// receiveWait returns how long a send waits for a receive. Negative is for ever.
func (qp *QueuePair) receiveWait() time.Duration {
	wait := qp.attr.ReceiveWait
	if wait < 0 {
		return wait
	}
	wait += time.Duration(qp.attr.RNRRetries) * rnrPeriod(qp.peerRNRTimer)
	if qp.delivered {
		wait = max(wait, qp.attr.RepostWait)
	}
	return wait
}

// rnrPeriod decodes an RNR timer. The codes from 1 on stand for 1, 2, 3, 4, 6, 8, 12, 16 and so on
// times 10 µs, and 0 comes after 31.
func rnrPeriod(code uint8) time.Duration {
	const unit, codes = 10 * time.Microsecond, 32
	code %= codes
	if code == 0 {
		code = codes
	}
	period := unit << (code / 2)
	if code%2 == 1 && code > 1 {
		period += period / 2
	}
	return period
}

// pause holds the send queue until a time, which may be clock.Never.
func (qp *QueuePair) pause(until time.Duration) {
	qp.waiting = true
	if until == clock.Never {
		qp.endpoint.clock.Stop(&qp.retry)
	} else {
		qp.endpoint.clock.Start(&qp.retry, until)
	}
}

func (qp *QueuePair) pauseOver() {
	switch {
	case qp.Failed():
		qp.flush()
	case qp.pendingErr != OK:
		qp.failOldest(qp.pendingErr)
	default:
		qp.resume()
	}
}

func (qp *QueuePair) resume() {
	if qp.waiting && qp.pendingErr == OK {
		qp.waiting = false
		qp.endpoint.clock.Stop(&qp.retry)
		qp.peer.resume(&qp.sends)
	}
}

// peerDown fails the queue pair, unless it is idle and the peer only closed or never answered.
func (qp *QueuePair) peerDown(status Status, wasEstablished bool) {
	qp.sends.unlist()
	qp.disownReads()
	qp.endGrants()
	qp.sends.restart, qp.responder.owesReply = true, false
	e, busy, gentle := qp.endpoint, !qp.sends.await.IsEmpty() || !qp.sends.queue.IsEmpty(), !wasEstablished || status == ErrPeerClosed
	qp.endCredits()
	switch {
	case qp.pendingErr != OK, qp.Failed():
	case busy && gentle && qp.attr.ReadyWait > 0:
		// A card learns this only when its retries run out. Programs such as ibv_srq_pingpong send
		// past their peer's end, and count on finishing before the error comes.
		qp.responder.abandon()
		// The port's next owner must not be able to answer what was sent to this one.
		qp.sends.rewind(nil)
		qp.pendingErr = status
		qp.pause(e.clock.Read() + qp.attr.ReadyWait)
	case busy:
		qp.failOldest(status)
	case qp.ready && !gentle:
		qp.failWithEvent(status)
	default:
		qp.responder.abandon()
	}
}

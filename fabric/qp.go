package fabric

import (
	"sync/atomic"
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/mr"
)

// QPType is a queue pair's transport.
type QPType uint8

const (
	// RC joins two queue pairs, as in verbs. An operation completes once the peer
	// has carried it out, and an error at either end fails both.
	RC QPType = iota
	// UC is RC, except that what the peer refuses is dropped and counts as sent.
	UC
	// UD sends to any UD queue pair. A message that finds no receive or too short a one,
	// or has the wrong queue key, is dropped. Its sends wait for no peer that has stopped, and those
	// to different peers may complete out of order.
	UD
)

// QueuePairConfig describes a queue pair to open.
type QueuePairConfig struct {
	Type QPType
	// Handler gets the queue pair's completions, also for the receives that it takes from a shared queue.
	Handler Handler
	// Domain holds the memory that the peer may reach.
	Domain *Domain
	// Shared, if not nil, supplies the receives in place of the queue pair's own queue.
	Shared *ReceiveQueue
}

// QPAttr is what may change during a queue pair's life.
type QPAttr struct {
	// Access limits the peer, on top of each region's rights.
	Access Access
	// QueueKey is what a datagram must carry.
	QueueKey uint32
	// ReceiveWait is how long a send waits for the peer to post a receive before ErrNoReceive.
	// ReadyWait is how long it waits for the peer's queue pair before ErrNoQueuePair. Negative is for ever.
	ReceiveWait, ReadyWait time.Duration
	// RNRRetries lengthens ReceiveWait by that many periods of the peer's RNRTimer, which is a code as in
	// InfiniBand's "receiver not ready" answer: 1 is 10 µs, 31 is 491 ms, and 0 is 655 ms.
	RNRRetries, RNRTimer uint8
	// RepostWait is the least that a send waits for a receive once the peer has taken an earlier one.
	RepostWait time.Duration
}

// QueuePair is a send queue and a receive queue. Its sends complete in the order posted, and so do its receives. The
// last word of a Write is placed last. Its queues have no limit: the front enforces its own.
type QueuePair struct {
	endpoint *Endpoint
	qpType   QPType
	handler  Handler
	domain   *Domain
	attr     QPAttr
	receives *ReceiveQueue
	own      ReceiveQueue

	number, remote uint16
	peer           *Peer
	ready, closed  bool
	failed         atomic.Bool
	sends          sendQueue
	responder      responder
	reads          servedReads

	// usesFences says that an operation has had Fence, and so may wait for earlier Replies.
	usesFences bool

	sendCredit    sendCredit
	receiveCredit receiveCredit

	// waiting says that the send queue is held until the retry timer expires, or a Resume comes. The first
	// operation has been refused since refusedAt, for the reason in its refusal.
	waiting   bool
	retry     clock.Timer
	refusedAt time.Duration
	// peerRNRTimer is from the peer's last refusal. delivered says that it has taken a message.
	peerRNRTimer uint8
	delivered    bool
	// doom, unless OK, is how the first operation ends when the retry timer expires: its peer has closed.
	pendingErr Status
}

// qpTable holds an endpoint's queue pairs.
type qpTable struct {
	// byNumber is nil until the first is opened, of which last is the newest.
	byNumber []*QueuePair
	last     uint16
	// rounds is the first round of the queue pair that connected last.
	rounds    uint32
	datagrams datagramWatch
}

// OpenQueuePair opens a queue pair. It takes receives at once, and messages after Connect.
func (e *Endpoint) OpenQueuePair(config QueuePairConfig) (*QueuePair, error) {
	e.lock()
	defer e.unlock()
	if e.closing {
		return nil, ErrClosed
	}
	if config.Type > UD || config.Shared != nil && config.Shared.endpoint != e {
		return nil, ErrInvalid
	}
	t := &e.qps
	if t.byNumber == nil {
		t.byNumber = make([]*QueuePair, MaxQPN+1)
	}
	// Numbers are handed out in turn, so that late frames do not meet a new queue pair.
	for range MaxQPN {
		t.last = t.last%MaxQPN + 1
		if t.byNumber[t.last] != nil {
			continue
		}
		qp := &QueuePair{
			endpoint: e, qpType: config.Type, handler: config.Handler, domain: config.Domain,
			receives: config.Shared, own: ReceiveQueue{endpoint: e}, number: t.last,
		}
		if qp.receives == nil {
			qp.receives = &qp.own
		}
		qp.sends.source, qp.sends.qp, qp.responder.qp, t.byNumber[qp.number] = &qp.sends, qp, qp, qp
		qp.retry.Expire, qp.receiveCredit.lapse.Expire = qp.pauseOver, qp.creditLapsed
		qp.responder.lateReply.Expire = qp.responder.sendOwedReply
		return qp, nil
	}
	return nil, ErrExhausted
}

func (e *Endpoint) readyQP(number uint16) *QueuePair {
	if int(number) < len(e.qps.byNumber) {
		if qp := e.qps.byNumber[number]; qp != nil && qp.ready {
			return qp
		}
	}
	return nil
}

// qpFor returns our queue pair if it is ready, and joined to that one of the peer's.
func (p *Peer) qpFor(number, remote uint16) *QueuePair {
	if qp := p.endpoint.readyQP(number); qp != nil && qp.peer == p && qp.remote == remote {
		return qp
	}
	return nil
}

// Number returns the queue pair's number on its endpoint, from 1 to MaxQPN.
func (qp *QueuePair) Number() uint32 { return uint32(qp.number) }

// SetAttr replaces the attributes.
func (qp *QueuePair) SetAttr(attr QPAttr) {
	qp.endpoint.lock()
	defer qp.endpoint.unlock()
	hasChanged := attr.Access != qp.attr.Access
	qp.attr = attr
	if hasChanged && qp.ready && !qp.endpoint.closed {
		qp.responder.withdrawLeases()
		qp.endpoint.endPost(0)
	}
}

// Connect makes the queue pair ready, joined to a peer's queue pair. A UD queue pair passes nil and 0.
func (qp *QueuePair) Connect(peer *Peer, remote uint32) error {
	e := qp.endpoint
	e.lock()
	defer e.unlock()
	switch {
	case e.closing || qp.closed:
		return ErrClosed
	case qp.ready || qp.Failed() || remote > MaxQPN || (peer == nil) != (qp.qpType == UD),
		peer != nil && peer.endpoint != e:
		return ErrInvalid
	}
	qp.ready, qp.peer, qp.remote = true, peer, uint16(remote)
	if peer != nil {
		// Replies to an earlier use of the number must not look like ours.
		e.qps.rounds += 1 << 16
		qp.sends.round, qp.sends.restart = e.qps.rounds, true
		qp.responder.peer, qp.responder.isSkipping, qp.reads.lease = peer, true, new(mr.Region)
		// A peer that is down matters only once there is something to send.
		_ = peer.reach()
		e.endPost(0)
	}
	return nil
}

// Post starts an operation, as Endpoint.Post does. On a failed queue pair it completes as ErrFlushed.
func (qp *QueuePair) Post(from *Op) error {
	e := qp.endpoint
	length, status := from.check()
	if status == OK && qp.qpType == UD {
		status = from.checkDatagram(e, length)
	}
	if status != OK {
		return status
	}
	e.lock()
	defer e.unlock()
	if e.closing || qp.closed {
		return ErrClosed
	}
	if !qp.ready && !qp.Failed() {
		return ErrInvalid
	}
	op := e.newOperation(from, qp.peer, length)
	op.qp, qp.usesFences = qp, qp.usesFences || op.flags&Fence != 0
	switch {
	case qp.Failed():
		qp.end(op, ErrFlushed)
	case qp.qpType == UD:
		qp.sendDatagram(op, from)
	default:
		if !op.loan.Guard.IsOpen() {
			op.status = ErrLocalAccess
		}
		qp.sends.queue.Push(&op.node)
		if qp.pendingErr != OK {
			break
		}
		if status := qp.peer.reach(); status != OK {
			qp.peerDown(status, false)
		} else {
			qp.peer.resume(&qp.sends)
		}
	}
	e.endPost(from.Flags)
	if qp.qpType == UD {
		from.Peer.watchDatagrams()
	}
	return nil
}

// end reports an operation and lets go of it.
func (qp *QueuePair) end(op *operation, status Status) {
	op.status = status
	qp.endpoint.reportSent(op)
	qp.endpoint.releaseOperation(op)
}

// finish ends the queue pair's oldest operation. An error fails the queue pair.
func (qp *QueuePair) finish(op *operation) {
	status := op.status
	if status != OK && status <= ErrNoQueuePair && qp.qpType == UC {
		status = OK
	}
	if status != OK {
		qp.failed.Store(true)
	} else if !qp.delivered {
		qp.delivered = op.needsReceive()
	}
	qp.end(op, status)
	if status != OK {
		qp.flush()
	}
}

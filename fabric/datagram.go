package fabric

// Datagrams travel in a peer's main flow, as requests that get no Reply.

import "odl/fabric/internal/wire"

func (op *Op) checkDatagram(e *Endpoint, length uint64) Status {
	if op.Verb != Send || op.Peer == nil || op.Peer.endpoint != e || op.Channel > MaxChannel {
		return ErrInvalid
	}
	if length > MaxDatagram {
		return ErrTooLong
	}
	return OK
}

// sendDatagram queues a copy in the peer's main flow, where it may outlive the channel.
func (c *Channel) sendDatagram(w *work, op *Op) {
	e := c.endpoint
	if w.owned == nil {
		own := e.works.own(w, w.length)
		if !w.touch(func() { w.from.gather(own, 0) }) {
			w.status = ErrLocalAccess
			c.finish(w)
			return
		}
		w.from = append(w.from[:0], own)
	}
	w.regions, w.flags = w.regions[:0], w.flags&^(Fence|Delivered)
	w.peer, w.remoteChannel, w.localChannel = op.Peer, uint16(op.Channel), c.number
	if op.Channel == 0 {
		c.end(w, OK)
		return
	}
	op.Peer.enqueue(w)
}

func (c *Channel) flushDatagrams() {
	for _, p := range c.endpoint.connected {
		if w := p.sink.work; w != nil && w.channel == c {
			p.sink.abandon()
		}
		for w := p.main.queue.head; w != nil; w = w.next {
			if w.channel == c {
				w.status = ErrFlushed
				c.endpoint.reportSent(w)
				w.channel, w.status, w.flags = nil, OK, w.flags|Silent
			}
		}
	}
}

func (p *Peer) onDatagram(request *wire.Request, payload []byte) bool {
	c := p.endpoint.readyChannel(request.Channel)
	if c == nil || c.service != Datagram || uint64(c.policy.QueueKey) != request.Key || c.receives.queue.head == nil {
		return true
	}
	return p.sink.begin(c.receives.take(c), request, payload)
}

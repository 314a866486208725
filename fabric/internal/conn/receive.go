package conn

// The receive path, from the top: Poll takes frames from the rings; demultiplex finds each one's
// connection; sequence puts them in order; deliver hands them to the owner. Every byte is untrusted.
// A frame that is malformed or belongs to no connection is counted and dropped. A frame that has the
// connection's epoch and the next number, and still makes no sense, ends that connection.

import (
	"odl/fabric/internal/link"
	"odl/fabric/internal/reliable"
	"odl/fabric/internal/wire"
)

// inboxBatch is how many frames one inbox may deliver before the others, and our own output, get
// their turn.
const inboxBatch = 16

// Poll takes in what has arrived, and reports whether there was any.
func (p *Port) Poll() (moved bool) {
	for _, l := range p.links {
		for _, in := range l.port.Poll() {
			for n := 0; n < inboxBatch && in.Ready() && p.hasArrived(in); n++ {
				p.receive(l, in, in.Frame())
				in.Release()
				moved = true
			}
		}
	}
	return moved
}

func (p *Port) hasArrived(in *link.Inbox) bool {
	if in.Due == nil {
		return true
	}
	arrival := in.Arrival()
	return arrival <= p.Clock.Now || arrival <= p.Clock.Read()
}

func (p *Port) receive(l *Link, in *link.Inbox, slot []byte) {
	var h wire.Header
	body, ok := h.Parse(slot)
	if ok && h.To == p.addr && (in.From == 0 || in.From == h.From) && p.demultiplex(l, in, &h, body) {
		l.RxFrames++
		l.RxBytes += uint64(h.Length)
	} else {
		l.Refused++
	}
}

func (p *Port) demultiplex(l *Link, in *link.Inbox, h *wire.Header, body []byte) bool {
	kind := h.Kind.Base()
	switch kind {
	case wire.KindHello:
		return p.onHello(l, in, h, body)
	case wire.KindReset:
		return p.onReset(h.From, body)
	case wire.KindPortGone:
		p.onPortGone(l, in, h.From)
		return true
	case wire.KindReport:
		return p.OnReport != nil && p.OnReport(h.From, body)
	}
	c := p.recent
	if c == nil || c.epoch != h.Epoch {
		c = p.byEpoch[h.Epoch]
		p.recent = c
	}
	if c == nil || c.addr != h.From {
		if !l.Lossless {
			p.refuse(l, h.From, h.Epoch)
		}
		return false
	}
	c.host.RxBytes += uint64(h.Length)
	if len(c.route.Returns) > 1 {
		c.heardRails |= c.railsInto(in)
	}
	switch {
	case kind == wire.KindWelcome:
		return c.onWelcome(in, h, body)
	case c.state != Established:
		// The Welcome was lost. This frame will come again, after the next one.
		return true
	case kind == wire.KindAck:
		return c.onAck(h, body)
	case kind < wire.KindEager || kind > wire.LastKind:
		return false
	}
	if h.Sack != 0 {
		c.acknowledged(h.Ack, []uint64{uint64(h.Sack)})
	} else if h.Ack != c.acked {
		c.acknowledged(h.Ack, nil)
	}
	if h.IsMarked {
		c.noteMark(h.Seq)
	}
	c.oweAck(in, h.Kind)
	return c.sequence(h, body)
}

func (c *Conn) sequence(h *wire.Header, body []byte) bool {
	switch c.receiver.Classify(h.Seq) {
	case reliable.Stale:
		c.ackSoon()
		return true
	case reliable.Early:
		return c.holdEarly(h, body)
	}
	held, more := c.receiver.Advance()
	ok := c.deliver(h.Kind, body)
	if more {
		c.deliverHeld(held)
	}
	return ok
}

func (c *Conn) deliver(kind wire.Kind, body []byte) (ok bool) {
	if start := kind.PayloadStart(); start != 0 {
		c.link.RxOpFrames++
		c.link.RxPayload += uint64(max(len(body)-start, 0))
		noteUse(kind)
	}
	if kind.Base() == wire.KindBye {
		ok = c.onBye(body)
	} else {
		ok = c.owner.Deliver(kind, body)
	}
	if !ok {
		c.Fail(ErrProtocol)
	}
	return ok
}

// holdEarly keeps a frame that has passed another, until that one comes.
func (c *Conn) holdEarly(h *wire.Header, body []byte) bool {
	c.acks.inFull = true
	// Rails overtake each other all the time. On one rail, a gap is a loss to report at once.
	if c.Rails() == 1 && c.receiver.ShowsLoss(h.Seq) {
		c.ackSoon()
	}
	if h.Kind.IsUnordered() {
		c.receiver.Hold(h.Seq, nil)
		return c.deliver(h.Kind, body)
	}
	held := c.port.Pool.Get(1 + len(body))
	held[0] = byte(h.Kind)
	copy(held[1:], body)
	c.receiver.Hold(h.Seq, held)
	return true
}

// deliverHeld delivers the frames behind a gap that has closed. A nil one was delivered as it came.
func (c *Conn) deliverHeld(frame []byte) {
	if c.state == Established && c.Rails() == 1 {
		c.ackSoon()
	}
	for more := true; more && c.state == Established; {
		var next []byte
		next, more = c.receiver.Advance()
		if frame != nil {
			kind := wire.Kind(frame[0])
			if c.deliver(kind, frame[1:]) && kind&wire.AckNow != 0 && c.state == Established {
				c.ackSoon()
			}
			c.port.Pool.Put(frame)
		}
		frame = next
	}
	c.port.Pool.Put(frame)
}

package fabric

import (
	"time"

	"odl/fabric/internal/link"
	"odl/fabric/internal/reliable"
	"odl/fabric/internal/wire"
)

// maxAckEvery is the most frames that one acknowledgement waits for.
const maxAckEvery = 16

// ackState is what we owe the peer. Any frame to it settles the debt, unless inFull says that there
// is more to tell than a header holds.
type ackState struct {
	owed, every int
	due, inFull bool
	// at is when a delayed acknowledgement becomes due.
	at time.Duration
	// window is the peer's share of our rings.
	window uint16
}

// owe notes a sequenced frame from the peer.
func (p *Peer) owe(in *link.Inbox, kind wire.Kind) {
	a := &p.acks
	if a.owed == 0 {
		p.beginDebt(in)
	}
	if a.owed++; a.owed >= a.every || kind&wire.AckNow != 0 {
		p.ackSoon()
	}
}

func (p *Peer) beginDebt(in *link.Inbox) {
	a, e := &p.acks, p.endpoint
	if in.Kind == link.Shm {
		// Nothing is kept for resending: acknowledgements only wake a sender that found the ring full.
		a.every = in.Slots() / 2
		return
	}
	if window := uint16(min(in.Share()*p.railsUp(), wire.MaxWindow)); window != a.window {
		a.window, a.every, a.inFull = window, min(max(int(window)/4, 1), maxAckEvery), true
	}
	a.at = e.now + reliable.AckDelay
	e.schedule(a.at)
}

// ackSoon acknowledges at the end of this pass.
func (p *Peer) ackSoon() {
	p.acks.due, p.acks.at = true, link.Never
	p.wake()
}

func (p *Peer) sendAck(ack *wire.Ack, flags wire.Kind) {
	if slot := p.anySlot(); slot != nil {
		p.pushAck(slot, ack, flags)
	}
}

func (p *Peer) sendAckOn(rail int, ack *wire.Ack, flags wire.Kind) {
	if slot := p.slotOn(rail); slot != nil {
		p.pushAck(slot, ack, flags)
	}
}

func (p *Peer) pushAck(slot []byte, ack *wire.Ack, flags wire.Kind) {
	ack.Window, p.acks.inFull = p.acks.window, false
	if p.receiver.Gap() {
		ack.Bitmap, ack.Words = *p.receiver.Bitmap(), len(ack.Bitmap)
	}
	p.push(slot[:wire.HeaderSize+ack.Put(slot[wire.HeaderSize:])], wire.KindAck|flags, 0)
}

func (p *Peer) onAck(h *wire.Header, body []byte) bool {
	var ack wire.Ack
	if !ack.Parse(body) {
		return false
	}
	p.acknowledged(h.Ack, ack.Bitmap[:ack.Words])
	if p.sender != nil {
		if ack.Window != 0 {
			p.sender.SetWindow(int(ack.Window))
		}
		if ack.Echo && int(ack.Rail) < len(p.route.Rails) && h.Ack == p.acked {
			p.sender.Passed(int(ack.Rail), ack.Mark)
			p.endpoint.schedule(p.sender.ProbeAt())
			p.wake()
		}
	}
	if h.Kind&wire.AckNow != 0 {
		p.sendAck(&wire.Ack{Echo: true, Rail: ack.Rail, Mark: ack.Mark}, 0)
		p.wake()
	}
	return true
}

// acknowledged takes the peer's report of what it has.
func (p *Peer) acknowledged(ack uint32, sack []uint64) {
	if ack-p.acked > p.seq-p.acked {
		return
	}
	p.acked = ack
	if p.sender != nil {
		p.sender.Acknowledge(ack, sack, p.endpoint.now, p.release)
		p.endpoint.schedule(p.sender.ProbeAt())
		if p.sender.HasLost() {
			p.wake()
		}
	}
	for w := p.unacked.head; w != nil && int32(ack-w.ackedBy) >= 0; w = p.unacked.head {
		p.finish(p.unacked.pop(), OK)
	}
}

// awaitAck ends a work once all frames sent so far are acknowledged.
func (p *Peer) awaitAck(w *work) {
	w.ackedBy = p.seq
	p.unacked.push(w)
}

package fabric

// A long message waits for its receive: the sender's RTS, then the receiver's CTS, then Data straight
// into the buffer.
//
// Between processes of one host the kernel can copy from buffer to buffer. Both ends are waiting
// anyway, so each copies half: the receiver asks the sender to write the second half, reads the
// first itself, and then sends a final CTS. Whatever the kernel refuses travels as Data.
// Over a cable the modules can do likewise: see pull.go.

import (
	"cmp"

	"odl/fabric/internal/mr"
	"odl/fabric/internal/slab"
	"odl/fabric/internal/wire"
)

const (
	// directLimit is the least that is worth two system calls.
	directLimit = 16 << 10
	// directStep is how much is copied straight to or from the peer's memory in one turn.
	directStep = 1 << 20
)

func (op *operation) needsRendezvous() bool {
	return op.length > eagerLimit || op.flags&Matched != 0 || op.length > 0 && op.loan.Guard.IsOpaque()
}

// directAddress returns where the peer may copy to or from memory, or 0.
func (p *Peer) directAddress(memory mr.Segments, guard mr.Guard, length uint64) uint64 {
	whole := memory.Contiguous(0, length)
	// Closing a region could not stop the peer's copy.
	if p.conn.Direct() == nil || p.noDirect || len(guard) > 0 || length < directLimit || uint64(len(whole)) != length {
		return 0
	}
	p.conn.AllowDirect()
	return mr.Address(whole)
}

// The sender.

func (p *Peer) rtsOf(op *operation) wire.RTS {
	return wire.RTS{
		Flags: wire.Flags(op.flags & wireFlags), Source: op.id, Length: op.length, Tag: matchTag(op.flags, op.tag), Data: op.data,
		Address: cmp.Or(p.directAddress(op.from, op.loan.Guard, op.length), uint64(p.offerMessage(op))),
	}
}

func (p *Peer) sendRTS(slot []byte, op *operation) {
	p.beginRendezvous(op)
	rts := p.rtsOf(op)
	rts.Put(slot[wire.HeaderSize:])
	p.conn.Send(slot[:wire.HeaderSize+wire.RTSSize], wire.KindRTS, wire.RTSSize)
}

func (p *Peer) beginRendezvous(op *operation) {
	op.state = inRendezvous
	p.rendezvous++
	if op.owned != nil {
		p.heldRendezvous++
	}
}

func (p *Peer) endRendezvous(op *operation) {
	p.rendezvous--
	if op.owned != nil {
		p.heldRendezvous--
	}
}

func (p *Peer) onCTS(body []byte) bool {
	var cts wire.CTS
	if !cts.Parse(body) {
		return false
	}
	op := p.endpoint.operations.Find(cts.Source)
	if op == nil || op.peer != p {
		return false
	}
	if op.state == parked && p.frozen {
		p.unpark(op)
		p.beginRendezvous(op)
	}
	if op.state != inRendezvous || op.replied || cts.Offset > op.length || cts.Length > op.length-cts.Offset {
		return false
	}
	switch {
	case cts.Length == 0 && op.grant != nil:
		// The grant counts what the receiver has pulled.
	case cts.Length == 0:
		// The receiver has read this much by itself.
		p.conn.Link().TxBytes += cts.Offset
	case op.started && !cts.Final:
		// Only one range may come before the final one.
		return false
	default:
		p.sendRange(op, &cts)
	}
	if cts.Status != 0 {
		op.status.note(ErrPeerClosed)
	}
	op.replied = cts.Final
	p.finishIfSent(op)
	return true
}

// sendRange queues the part of a message that a CTS asks for.
func (p *Peer) sendRange(op *operation, cts *wire.CTS) {
	r := p.endpoint.newResponse(cts.Sink)
	r.message, r.start, r.length = op, cts.Offset, cts.Length
	r.from, r.loan.Guard = op.from.AppendRange(r.from, cts.Offset, cts.Length), append(r.loan.Guard, op.loan.Guard...)
	if p.directAddress(op.from, op.loan.Guard, op.length) != 0 {
		r.directTo = cts.Address
	}
	op.started = true
	op.responses++
	// The receiver has finished with the grant that the RTS named.
	p.endpoint.grants.unpin(&op.grant, OK)
	if !p.push(r, wire.Handle(cts.Address)) {
		p.respond(&p.bulk, r)
	}
}

// finishIfSent ends a rendezvous once the final CTS is in, and every range is out.
func (p *Peer) finishIfSent(op *operation) {
	if op.replied && op.responses == 0 {
		p.finish(op, OK)
	}
}

// The receiver.

func (p *Peer) envelopeOfRTS(rts *wire.RTS) envelope {
	return envelope{p, Flags(rts.Flags) & wireFlags, rts.Tag, rts.Data, rts.Length}
}

func (p *Peer) onRTS(body []byte) bool {
	var rts wire.RTS
	if !rts.Parse(body) || rts.Source == 0 || !p.debit(envelopeCost) {
		return false
	}
	e, envelope := p.endpoint, p.envelopeOfRTS(&rts)
	if e.closing {
		p.sendCTS(wire.CTS{Final: true, Status: uint8(ErrPeerClosed), Source: rts.Source})
	} else if r := e.matchPosted(&envelope); r != nil {
		p.pull(r, rts.Source, rts.Address)
	} else {
		e.messages.add(e.newAnnounced(p, &rts, announced))
	}
	p.topUp()
	return true
}

func (p *Peer) sendCTS(cts wire.CTS) { cts.Put(p.addControl(wire.KindCTS, wire.CTSSize)) }

// directFetch is the half of a message that its receiver reads from the sender's memory.
type directFetch struct {
	// source is the sender's operation, and address its buffer.
	source, address uint64
	// The bytes before offset have been read, and those up to end will be. end is 0 once that is over.
	offset, end uint64
}

// pull asks for an announced message, or for as much as fits, to be put into a receive.
func (p *Peer) pull(r *receive, source, address uint64) {
	r.isPulling, r.expected = true, min(r.length, r.into.Length())
	p.pulls++
	if p.pullByGrant(r, source, wire.Handle(address)) {
		return
	}
	here := p.directAddress(r.into, r.guard, r.expected)
	if here == 0 || address == 0 {
		p.sendCTS(wire.CTS{Final: true, Source: source, Sink: r.id, Length: r.expected})
		p.finishIfPulled(r)
		return
	}
	half := r.expected / 2 &^ (wire.FrameSize - 1)
	p.sendCTS(wire.CTS{Source: source, Sink: r.id, Offset: half, Length: r.expected - half, Address: here + half})
	// The sender should be copying while we are.
	for !p.controls.isEmpty() && p.sendControl() == sentOne {
	}
	p.conn.Flush()
	r.fetch = directFetch{source: source, address: address, end: half}
	if p.fetchNext(r) {
		p.endFetch(r)
	} else {
		p.fetches.queue.Push(&r.node)
		p.activate(&p.fetches.flow)
	}
}

// fetchQueue holds the receives that are still reading from the peer's memory. It sends no frame,
// but takes turns with the flows that do.
type fetchQueue struct {
	flow
	queue slab.List[receive]
}

func (q *fetchQueue) step(p *Peer) (result outcome, more bool) {
	if p.fetchNext(q.queue.First()) {
		p.endFetch(q.queue.Pop())
	}
	return copied, !q.queue.IsEmpty()
}

// fetchNext reads the next part of a receive's first half, and reports whether that was the last.
func (p *Peer) fetchNext(r *receive) (done bool) {
	f := &r.fetch
	part := r.into.Contiguous(f.offset, min(f.end-f.offset, directStep))
	if !p.conn.Direct().Read(part, f.address+f.offset) {
		p.noDirect = true
		return true
	}
	size := uint64(len(part))
	f.offset, r.moved = f.offset+size, r.moved+size
	p.countDirect(size)
	return f.offset == f.end
}

// countDirect counts bytes that have come without frames.
func (p *Peer) countDirect(size uint64) {
	stats := &p.conn.Link().Stats
	stats.RxBytes += size
	stats.RxPayload += size
}

// endFetch asks for what the kernel has refused. An empty range tells the sender how much we read,
// for its counters.
func (p *Peer) endFetch(r *receive) {
	f := r.fetch
	r.fetch.end = 0
	p.sendCTS(wire.CTS{Final: true, Source: f.source, Sink: r.id, Offset: f.offset, Length: f.end - f.offset})
	p.finishIfPulled(r)
}

// finishIfPulled ends a receive that has all its bytes or an error, unless we are still reading into it.
func (p *Peer) finishIfPulled(r *receive) {
	if r.fetch.end == 0 && (r.moved >= r.expected || r.status != OK) {
		p.endpoint.finishReceive(r)
	}
}

// failRendezvous ends the receives that wait for Data from a peer that is down.
func (p *Peer) failRendezvous(status Status) {
	if p.pulls == 0 {
		return
	}
	for r := range p.endpoint.receives.All() {
		if r.peer == p && r.isPulling {
			r.status.note(status)
			p.endpoint.finishReceive(r)
		}
	}
}

package fabric

// A long message waits for its receive: Offer, then Pull, then Data straight into the buffer.
//
// Between processes of one host the kernel can copy from buffer to buffer. Both ends are waiting
// anyway, so each copies half: the receiver asks the sender to write the second half, reads the
// first itself, and then sends a final Pull. Whatever the kernel refuses travels as Data.

import (
	"unsafe"

	"odl/fabric/internal/wire"
)

const (
	// directLimit is the least that is worth two system calls.
	directLimit = 16 << 10
	// directStep is how much a sender writes in one turn.
	directStep = 4 << 20
)

// directAddress returns where the peer may copy to or from memory, or 0.
func (p *Peer) directAddress(w *work, memory segments, length uint64) uint64 {
	whole := memory.contiguous(0, length)
	// Closing a region could not stop the peer's copy.
	if p.route.Direct == nil || p.noDirect || len(w.regions) > 0 || length < directLimit || uint64(len(whole)) != length {
		return 0
	}
	p.usedDirect = true
	return uint64(uintptr(unsafe.Pointer(&whole[0])))
}

func (p *Peer) sendOffer(slot []byte, w *work) {
	// pending counts the final Pull, and each answer.
	w.role, w.pending = offered, 1
	p.offers++
	if w.owned != nil {
		p.heldOffers++
	}
	offer := wire.Offer{
		Flags: wire.Flags(w.flags & wireFlags), Source: w.id, Length: w.length, Tag: w.tag, Data: w.data,
		Address: p.directAddress(w, w.from, w.length),
	}
	offer.Put(slot[wire.HeaderSize:])
	p.emit(slot[:wire.HeaderSize+wire.OfferSize], wire.KindOffer, wire.OfferSize, nil, nil)
}

func (p *Peer) onOffer(body []byte) bool {
	var offer wire.Offer
	if !offer.Parse(body) || offer.Source == 0 {
		return false
	}
	e := p.endpoint
	if e.closing {
		p.sendPull(wire.Pull{Final: true, Status: uint8(ErrPeerClosed), Source: offer.Source})
		return true
	}
	if w := e.matchArrival(p, Flags(offer.Flags)&wireFlags, offer.Tag, offer.Data, offer.Length); w.role == unexpected {
		w.remoteID, w.address = offer.Source, offer.Address
	} else {
		p.pull(w, offer.Source, offer.Address)
	}
	return true
}

func (p *Peer) sendPull(pull wire.Pull) { pull.Put(p.addControl(wire.KindPull, wire.PullSize)) }

// pull fetches an offered message, or as much as fits, into a receive.
func (p *Peer) pull(w *work, source, address uint64) {
	w.role, w.expected = pulling, min(w.length, w.into.length())
	final := wire.Pull{Final: true, Source: source, Sink: w.id, Length: w.expected}
	if here := p.directAddress(w, w.into, w.expected); here != 0 && address != 0 {
		half := w.expected / 2 &^ (wire.FrameSize - 1)
		p.sendPull(wire.Pull{Source: source, Sink: w.id, Offset: half, Length: w.expected - half, Address: here + half})
		for len(p.controls) > 0 && p.sendControl() == sentOne {
		}
		p.flush()
		if final.Length = half; p.route.Direct.Read(w.into.contiguous(0, half), address) {
			// An empty range at half tells the sender how much we read, for its counters.
			final.Offset, final.Length, w.moved = half, 0, half
			p.stats.RxBytes += half
		} else {
			p.noDirect = true
		}
	}
	p.sendPull(final)
	if w.expected == 0 {
		p.endpoint.finishReceive(w)
	}
}

func (p *Peer) onPull(body []byte) bool {
	var pull wire.Pull
	if !pull.Parse(body) {
		return false
	}
	w := p.endpoint.works.find(pull.Source)
	if w == nil || w.role != offered || w.peer != p || w.judged || pull.Offset > w.length || pull.Length > w.length-pull.Offset {
		return false
	}
	if pull.Length > 0 {
		answer := p.answer(pull.Sink, pull.Length)
		answer.parent, answer.flags, answer.start = w, w.flags&Delivered, pull.Offset
		answer.from = w.from.appendRange(answer.from, pull.Offset, pull.Length)
		answer.regions = append(answer.regions, w.regions...)
		if p.directAddress(w, w.from, w.length) != 0 {
			answer.address = pull.Address
		}
		w.pending++
	} else {
		p.stats.TxBytes += pull.Offset
	}
	if pull.Status != 0 {
		w.note(ErrPeerClosed)
	}
	if w.judged = pull.Final; pull.Final {
		p.settleOffer(w)
	}
	return true
}

func (p *Peer) settleOffer(w *work) {
	if w.pending--; w.pending == 0 {
		p.finish(w, OK)
	}
}

// answer queues a work that sends Data to the peer's sink.
func (p *Peer) answer(sink, length uint64) *work {
	w := p.endpoint.works.take(answering, p)
	w.remoteID, w.length = sink, length
	p.answers++
	p.bulk.queue.push(w)
	p.activate(&p.bulk)
	return w
}

func (p *Peer) sendData(slot []byte, w *work) {
	data := wire.Data{Sink: w.remoteID, Offset: w.start + w.offset}
	data.Written = p.writeDirect(w)
	// Lent memory must stay until it is acknowledged. What was written directly is delivered.
	waits := p.sender != nil && w.owned == nil || w.flags&Delivered != 0 && data.Written == 0
	var last wire.Kind
	if waits && w.parent != nil {
		last = wire.AckNow
	}
	data.Put(slot[wire.HeaderSize:])
	bare := slot[:wire.HeaderSize+wire.DataSize]
	if data.Written != 0 {
		p.emit(bare, wire.KindData|last, wire.DataSize, nil, nil)
	} else if !p.emitPayload(slot, wire.KindData, last, wire.DataSize, w, waits) {
		data.Status, w.offset, w.status = uint8(ErrAccess), w.length, ErrLocalAccess
		data.Put(slot[wire.HeaderSize:])
		p.emit(bare, wire.KindData, wire.DataSize, nil, nil)
	}
	if w.offset < w.length {
		return
	}
	p.bulk.queue.pop()
	if waits {
		p.awaitAck(w)
	} else {
		p.finish(w, OK)
	}
}

// writeDirect writes the next part of an answer into the peer's memory, and returns its size.
func (p *Peer) writeDirect(w *work) uint64 {
	if w.address == 0 {
		return 0
	}
	part := w.from.contiguous(w.offset, directStep)
	if !p.route.Direct.Write(part, w.address+w.offset) {
		w.address, p.noDirect = 0, true
		return 0
	}
	w.offset += uint64(len(part))
	p.stats.TxBytes += uint64(len(part))
	return uint64(len(part))
}

func (p *Peer) finishAnswer(w *work) {
	parent, status := w.parent, w.status
	// No sooner: the program may now change the memory, from which a lost frame would be made again.
	if w.verb == Read && status == OK && w.usable() {
		p.endpoint.notify(p, RemoteRead, w)
	}
	p.answers--
	p.endpoint.works.release(w)
	if parent != nil {
		parent.note(status)
		p.settleOffer(parent)
	}
}

func (p *Peer) onData(body []byte) bool {
	var data wire.Data
	payload, ok := data.Parse(body)
	if !ok {
		return false
	}
	w := p.endpoint.works.find(data.Sink)
	if w == nil || w.peer != p || w.role != pulling && (w.role != queued || !w.started || w.expected == 0) {
		// It is for an operation that has failed or been flushed.
		return true
	}
	size := uint64(len(payload))
	if data.Written != 0 {
		if size != 0 || !p.usedDirect {
			return false
		}
		size = data.Written
		p.stats.RxBytes += size
	}
	if data.Offset > w.expected || size > w.expected-data.Offset || size > w.expected-w.moved {
		return false
	}
	w.moved += size
	if data.Status != 0 {
		w.note(ErrAccess)
	} else if !w.touch(func() { w.into.scatter(payload, data.Offset) }) {
		w.note(ErrLocalAccess)
	}
	switch {
	case w.moved < w.expected && w.status == OK:
	case w.role == pulling:
		p.endpoint.finishReceive(w)
	case w.channel != nil:
		p.retire(&w.channel.flow)
	default:
		p.retire(&p.main)
	}
	return true
}

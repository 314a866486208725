package fabric

// Data frames carry a range of a long message, or the result of a read or an atomic operation. Each
// says where it lands, so they may arrive in any order and on any rail.

import (
	"odl/fabric/internal/conn"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/ring"
	"odl/fabric/internal/slab"
	"odl/fabric/internal/wire"
)

const (
	dataStart = wire.HeaderSize + wire.DataSize
	dataRoom  = wire.FrameSize - dataStart
	// minRun is the least number of frames that a rail takes before the next one's turn.
	minRun = 4
)

// response is Data that the peer has asked for, until it is sent.
type response struct {
	id   uint64
	node slab.Node[response]
	payload
	responseFields
}

// responseFields are those that start at zero with each use.
type responseFields struct {
	status Status
	// sink is the peer's receive or operation, and start where in its buffer the first byte lands.
	sink, start uint64
	// message is the send that it is a range of. It is nil in a result.
	message *operation
	// directTo, unless 0, is where in the peer's memory the range may be written.
	directTo uint64
	// isPushed says that all of it has landed in the peer's grant.
	isPushed bool
	// isLongRead says that a result is sent from the memory itself, and qp whose read it is.
	isLongRead bool
	qp         *QueuePair
	// notify, unless nil, is the region whose owner hears of an addressed long read.
	notify *mr.Region
	// charge is what a result holds of the peer's request credit.
	charge uint32
	// ackedBy is the acknowledgement that ends it.
	ackedBy uint32
}

func (e *Endpoint) newResponse(sink uint64) *response {
	r, id := e.responses.Take()
	if r.id == 0 {
		r.node.Record, r.from = r, r.firstSegment[:0]
	}
	r.id, r.sink = id, sink
	return r
}

func (p *Peer) releaseResponse(r *response) {
	r.release(p, &p.endpoint.pool)
	r.responseFields = responseFields{}
	p.endpoint.responses.Release(r.id)
}

// responseQueue holds responses that leave one after another.
type responseQueue struct {
	flow
	queue slab.List[response]
}

func (p *Peer) respond(q *responseQueue, r *response) {
	q.queue.Push(&r.node)
	p.activate(&q.flow)
}

func (q *responseQueue) step(p *Peer) (result outcome, more bool) {
	slot := p.conn.Reserve()
	if slot == nil {
		return noRoom, true
	}
	r := q.queue.First()
	qp := r.qp
	if !p.sendRun(slot, r) {
		result = p.sendData(slot, q, r)
	}
	if qp != nil {
		qp.endReadTurn()
	}
	return result, !q.queue.IsEmpty()
}

// sendRun sends whole frames from the middle of a response on one rail, with the least work for each.
// It reports false if the next frame needs sendData.
func (p *Peer) sendRun(slot []byte, r *response) bool {
	frames := min(uint64(max(turnFrames/p.conn.Rails(), minRun)), (r.length-r.offset-1)/dataRoom)
	source := r.from.Contiguous(r.offset, frames*dataRoom)
	if len(source) < dataRoom || p.ready.head != p.ready.tail || r.directTo != 0 || r.isPushed || r.owned != nil {
		return false
	}
	var data wire.Data
	var body [wire.DataSize]byte
	data.Sink = r.sink
	before := r.offset
	// If the memory is gone, sendData will say so.
	r.loan.Guard.Touch(func() {
		for slot != nil {
			ring.Copy(slot[dataStart:], source[:dataRoom])
			data.Offset = r.start + r.offset
			data.Put(body[:])
			p.conn.SendBulk(slot[:wire.FrameSize], wire.KindData, &body, &r.loan, source[:dataRoom])
			r.offset, source = r.offset+dataRoom, source[dataRoom:]
			if len(source) < dataRoom {
				return
			}
			slot = p.conn.ReserveNext()
		}
	})
	return r.offset != before
}

func (p *Peer) sendData(slot []byte, q *responseQueue, r *response) outcome {
	var data wire.Data
	var part, source []byte
	data.Sink, data.Offset = r.sink, r.start+r.offset
	data.Written = p.writeDirect(r)
	if data.Written == 0 {
		var ok bool
		part, source, ok = r.next(slot[dataStart:])
		if !ok {
			data.Status, r.offset, r.status = uint8(ErrAccess), r.length, ErrLocalAccess
		}
	}
	// Lent memory must stay until it is acknowledged. What was written directly is delivered.
	wantsDelivery := r.message != nil && r.message.flags&Delivered != 0 && (data.Written == 0 || r.isPushed)
	awaitsAck, isLast := p.conn.IsLossy() && r.owned == nil && !r.isPushed || wantsDelivery, r.offset == r.length
	kind := wire.KindData
	var loan *conn.Loan
	if awaitsAck {
		loan = &r.loan
		if isLast && r.message != nil {
			kind |= wire.AckNow
		}
	}
	var body [wire.DataSize]byte
	data.Put(body[:])
	p.conn.SendBulk(slot[:dataStart+len(part)], kind, &body, loan, source)
	switch {
	case !isLast:
	case awaitsAck:
		r.ackedBy = p.conn.NextSeq()
		p.unackedResponses.Push(&q.queue.Pop().node)
	default:
		p.finishResponse(q.queue.Pop(), OK)
	}
	if data.Written == directStep {
		return copied
	}
	return sentOne
}

// writeDirect writes the next part of a response into the peer's memory, and returns its size.
func (p *Peer) writeDirect(r *response) uint64 {
	if r.isPushed {
		r.offset = r.length
		return r.length
	}
	if r.directTo == 0 {
		return 0
	}
	part := r.from.Contiguous(r.offset, directStep)
	if !p.conn.Direct().Write(part, r.directTo+r.offset) {
		r.directTo, p.noDirect = 0, true
		return 0
	}
	r.offset += uint64(len(part))
	p.conn.Link().TxBytes += uint64(len(part))
	return uint64(len(part))
}

// finishResponse ends a response that is in no list.
func (p *Peer) finishResponse(r *response, status Status) {
	r.status.note(status)
	message, status := r.message, r.status
	// No sooner: the program may now change the memory, from which a lost frame would be made again.
	if r.notify != nil && status == OK && r.loan.Guard.IsOpen() {
		p.notify(r.notify, &Completion{Event: RemoteRead, Verb: Read, Length: r.length})
	}
	p.requests.refund += r.charge
	p.refundRequests()
	p.releaseResponse(r)
	if message != nil {
		message.status.note(status)
		message.responses--
		p.finishIfSent(message)
	}
}

func (p *Peer) failResponses(status Status) {
	for !p.unackedResponses.IsEmpty() {
		p.finishResponse(p.unackedResponses.Pop(), status)
	}
	for _, q := range p.responseQueues() {
		for !q.queue.IsEmpty() {
			p.finishResponse(q.queue.Pop(), status)
		}
	}
}

// dataSink is memory that Data frames fill.
type dataSink struct {
	into mr.Segments
	// expected is how many bytes they must bring, and moved how many they have.
	expected, moved uint64
}

func (s *dataSink) reset() { s.into, s.expected, s.moved = s.into[:0], 0, 0 }

func (p *Peer) onData(body []byte) bool {
	var data wire.Data
	payload, ok := data.Parse(body)
	if !ok {
		return false
	}
	e := p.endpoint
	if r := e.receives.Find(data.Sink); r != nil && r.peer == p && r.isPulling {
		ok = p.place(&data, payload, &r.dataSink, r.guard, r.grant, &r.status)
		if ok {
			p.finishIfPulled(r)
		}
	} else if op := e.operations.Find(data.Sink); op != nil && op.peer == p && op.started && !op.isLeased && op.result.expected > 0 {
		ok = p.place(&data, payload, &op.result, op.loan.Guard, op.grant, &op.status)
		if ok {
			p.onResult(op)
		}
	}
	// Otherwise it is for an operation that has failed or been flushed.
	return ok
}

// place copies a Data frame's payload, and notes any error in status. It reports false if the frame
// lies outside what was asked for.
func (p *Peer) place(data *wire.Data, payload []byte, sink *dataSink, guard mr.Guard, g *grant, status *Status) bool {
	size := uint64(len(payload))
	if data.Written != 0 {
		if size != 0 || g == nil && !p.conn.AllowsDirect() {
			return false
		}
		size = data.Written
		if g == nil {
			p.countDirect(size)
		}
	}
	if data.Offset > sink.expected || size > sink.expected-data.Offset || sink.moved+size > sink.expected {
		return false
	}
	sink.moved += size
	if data.Status != 0 {
		status.note(ErrAccess)
	} else if data.Written == 0 && !guard.Fill(func() { sink.into.Scatter(payload, data.Offset) }) {
		status.note(ErrLocalAccess)
	}
	return true
}

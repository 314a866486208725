package socket

// Records are the untagged messages that two endpoints exchange. This file has their format, the
// receives that wait for them, and the queue that they leave through.

import (
	"encoding/binary"
	"errors"
	"time"

	"odl/fabric"
	"odl/internal/fault"
	"odl/internal/guard"
)

// version is that of this protocol. The connect and closing records are the same in every version.
const version = 1

type kind uint8

const (
	connect kind = iota + 1 // tag is the version, and the payload the service
	accept
	notice  // lane and tag are the program's
	closing // tag is the version
	inline  // the payload is a buffered message
	long    // the payload is the length of a buffered message, whose body follows as a tagged message
	credit  // the payload is how much of the lane's window is free again
	held    // as long, but the body waits for the receiver; the payload is its number and its length
	reflect // the payload is the number and the length of a body to send back
)

const wordSize = 8

// hasWord reports whether the payload is one little-endian 64-bit number.
func (k kind) hasWord() bool { return k == connect || k >= long }

func parseWord(payload []byte) (uint64, bool) {
	if len(payload) != wordSize {
		return 0, false
	}
	return binary.LittleEndian.Uint64(payload), true
}

// record is the header, which travels as the message's Data.
type record struct {
	kind kind
	lane uint8
	tag  uint16
	id   uint32 // the receiver's id for the connection
}

func (r record) pack() uint64 {
	return uint64(r.kind)<<56 | uint64(r.lane)<<48 | uint64(r.tag)<<32 | uint64(r.id)
}

func unpack(data uint64) record {
	return record{kind(data >> 56), uint8(data >> 48), uint16(data >> 32), uint32(data)}
}

// slot is a receive for one record. Slots match in the order posted, and are read in that order.
// When all are filled, the core stores further records within ODL_BUFFER_LIMIT.
type slot struct {
	buffer     []byte
	completion fabric.Completion
	filled     bool
}

func (e *Endpoint) postSlots() {
	if e.slots != nil {
		return
	}
	// A busy lane fills many between two looks at the queue.
	e.slots = make([]slot, max(16, e.lanes))
	for i := range e.slots {
		e.slots[i].buffer = make([]byte, min(max(e.maxMessage, wordSize), MaxInline))
		e.postSlot(i)
	}
}

func (e *Endpoint) postSlot(i int) {
	e.segment[0] = e.slots[i].buffer
	e.receive = fabric.Receive{Buffer: e.segment[:], Cookie: fabric.Cookie{Context: uint64(receiveRecord) << 32, Extra: uint64(i)}}
	_ = e.core.Receive(&e.receive) // it fails only once the endpoint is closing
}

func (e *Endpoint) fillSlot(done *fabric.Completion) {
	s := &e.slots[done.Cookie.Extra]
	s.completion, s.filled = *done, true
	e.filledSlots++
	for s = &e.slots[e.nextSlot]; s.filled; s = &e.slots[e.nextSlot] {
		switch done := &s.completion; done.Status {
		case fabric.OK:
			e.onRecord(done.Peer, unpack(done.Data), s.buffer[:done.Length])
		case fabric.ErrTruncated:
			e.onRecord(done.Peer, unpack(done.Data), nil) // which no kind with a payload allows
		case fabric.ErrInternal:
			// The core has had a panic, perhaps on its own thread, and takes no more receives.
			e.breakDown(nil)
			return
		}
		s.filled = false
		e.filledSlots--
		e.postSlot(e.nextSlot)
		e.nextSlot++
		if e.nextSlot == len(e.slots) {
			e.nextSlot = 0
		}
	}
}

// onRecord acts on a record. One that makes no sense ends its connection.
func (e *Endpoint) onRecord(peer *fabric.Peer, r record, payload []byte) {
	if (r.kind == connect || r.kind == accept) && peer.Address().Secret == 0 {
		// This may be a public port's next owner. The program should first hear that the last has gone.
		e.disconnectLost()
	}
	if r.kind == connect {
		e.onConnect(peer, r, payload)
		return
	}
	c := e.recent
	if c == nil || c.peer != peer || c.id != r.id {
		c = e.connsWith(peer)[r.id]
		e.recent = c
	}
	if c == nil && r.kind == accept {
		e.onStrayAccept(peer, r.id)
	}
	if c == nil || c.Err() != nil {
		return
	}
	if r.kind == closing {
		c.onClose(r)
		return
	}
	// The listener may send before its accept record does, so any record establishes a connection.
	if !c.established {
		c.established = true
		if e.events.Connected != nil {
			e.events.Connected(c)
		}
	}
	if r.kind != accept && c.Err() == nil && !c.onLaneRecord(r, payload) {
		c.disconnect(fabric.ErrProtocol)
	}
}

// retryPause is how long an operation that the core has refused waits, if no completion comes first.
const retryPause = time.Millisecond

// operation is a record to send, or a tagged message if tag is not 0.
type operation struct {
	conn    *Conn
	purpose purpose
	record  record
	tag     uint64
	data    []byte
	region  *fabric.Region // of data, or nil
	context uint64
}

func (c *Conn) sendRecord(r record, word uint64) {
	if !r.kind.hasWord() {
		c.post(operation{purpose: sendRecord, record: r})
		return
	}
	payload, number := c.endpoint.words.New()
	binary.LittleEndian.PutUint64(payload[:], word)
	c.post(operation{purpose: sendWord, record: r, data: payload[:], context: number})
}

// post hands an operation to the core, behind any that it has refused. A completion always follows.
func (c *Conn) post(o operation) {
	e := c.endpoint
	o.conn, o.record.id = c, c.id^1
	c.refs++
	outbox := &c.remote.outbox
	if outbox.Len() == 0 {
		if e.tryPost(&o) {
			return
		}
		e.blocked = append(e.blocked, c.remote)
		e.retryLater()
	}
	outbox.Push(o)
}

func (e *Endpoint) tryPost(o *operation) bool {
	c, op := o.conn, &e.op
	*op = fabric.Op{Peer: c.peer, Cookie: fabric.Cookie{Context: c.context(o.purpose), Extra: o.context}}
	e.segment[0], op.Buffer = o.data, e.segment[:]
	op.Regions = e.regionList(o.region)
	if o.tag != 0 {
		op.Flags, op.Tag = fabric.Tagged, c.sendTag()|o.tag
	} else {
		op.Flags, op.Data = fabric.HasData, o.record.pack()
	}
	if o.purpose != sendRecord && o.purpose != sendWord {
		op.Flags |= fabric.Delivered
	}
	if o.purpose == sendReturn {
		op.Flags |= fabric.Matched
	}
	// Posting to a public peer that is down would dial its port's next owner.
	status := c.peerStatus
	if status == fabric.OK {
		err := e.core.Post(op)
		if err == nil || errors.Is(err, fabric.ErrAgain) {
			return err == nil
		}
		status = fabric.ErrClosed
	}
	e.completions.Complete(&fabric.Completion{Event: fabric.Sent, Status: status, Cookie: op.Cookie})
	return true
}

func (e *Endpoint) regionList(region *fabric.Region) []*fabric.Region {
	if region == nil {
		return nil
	}
	e.region[0] = region
	return e.region[:]
}

func (e *Endpoint) retryLater() {
	if e.retry != nil {
		return
	}
	e.retry = time.AfterFunc(retryPause, func() {
		fault.MakeRoom()
		e.Lock()
		defer e.Unlock()
		defer guard.Handle(e.breakDown)
		e.retry = nil
		e.flushOutboxes()
	})
}

func (e *Endpoint) flushOutboxes() {
	if len(e.blocked) == 0 || e.closed {
		return
	}
	blocked := e.blocked
	e.blocked = nil
	for _, r := range blocked {
		for r.outbox.Len() > 0 && e.tryPost(r.outbox.At(0)) {
			r.outbox.Pop()
		}
		if r.outbox.Len() > 0 {
			e.blocked = append(e.blocked, r)
			e.retryLater()
			continue
		}
		for _, c := range r.conns {
			for lane := range c.lanes {
				c.reportWritable(uint8(lane))
			}
		}
	}
}

// sent takes the completion of an operation.
func (c *Conn) sent(p purpose, done *fabric.Completion) {
	e, status := c.endpoint, done.Status
	switch {
	case status == fabric.ErrLocalAccess && p == sendHeld:
		// The receiver knows, and no other body depends on this one.
	case status == fabric.ErrLocalAccess:
		c.disconnect(status)
	case status != fabric.OK:
		c.lose(status)
	default:
		// What completes after the peer went down has reached its port's next owner, who ignores it.
		status = c.peerStatus
	}
	switch p {
	case sendWord:
		e.words.Free(done.Cookie.Extra)
	case sendClose:
		c.closeDelivered = true
		if e.events.Closed != nil {
			e.events.Closed(c)
		}
	case sendBody:
		e.bodies--
	case sendOutward:
		c.legEnded(e.messages.Get(done.Cookie.Extra), status)
	case sendReturn:
		c.freeMirror(done.Cookie.Extra)
	}
	if (p == sendInline || p == sendBody || p == sendHeld) && e.events.Sent != nil {
		e.events.Sent(done.Cookie.Extra, status)
	}
}

// postReceive posts a tagged receive of this package's own. A completion always follows.
func (c *Conn) postReceive(p purpose, tag, ignore uint64, buffer []byte, region *fabric.Region, context uint64) {
	e := c.endpoint
	c.refs++
	e.segment[0] = buffer
	e.receive = fabric.Receive{
		Flags: fabric.Tagged, Peer: c.peer, Tag: tag, Ignore: ignore, Buffer: e.segment[:], Regions: e.regionList(region),
		Cookie: fabric.Cookie{Context: c.context(p), Extra: context},
	}
	if p == receiveBody && region.IsOpaque() {
		e.receive.Flags |= fabric.MayDivert
	}
	if e.core.Receive(&e.receive) != nil {
		e.completions.Complete(&fabric.Completion{Event: fabric.Received, Status: fabric.ErrClosed, Cookie: e.receive.Cookie})
	}
}

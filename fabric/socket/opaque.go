package socket

// Buffered messages from and to opaque regions, which the processor can neither read nor fill.
//
// A message from one is held: its body stays at the sender until the receiver says where it lands.
// Bytes that are already in the receiver's memory reach one by reflection: they go to a peer and back.

import (
	"math"

	"odl/fabric"
)

// The bodies of this file do not match in order, so each has a number in its tag, below one of these marks.
const (
	heldTag = bodyTag | (1+iota)<<numberBits
	outwardTag
	returnTag

	numberBits = 30
	maxNumber  = 1<<numberBits - 1
)

// announce sends a held or a reflect record, and returns the number of its body.
func (c *Conn) announce(r record, length int) uint64 {
	c.lastNumber = (c.lastNumber + 1) & maxNumber
	c.sendRecord(r, c.lastNumber<<32|uint64(length))
	return c.lastNumber
}

func parseAnnouncement(word uint64) (number, length uint64) {
	return word >> 32 & maxNumber, word & math.MaxUint32
}

func (c *Conn) sendHeld(region *fabric.Region, lane uint8, tag uint16, data []byte, context uint64) {
	number := c.announce(record{kind: held, lane: lane, tag: tag}, len(data))
	c.post(operation{purpose: sendHeld, tag: heldTag | number, data: data, region: region, context: context})
}

// IsHeld reports whether the body waits at the sender, for Fetch or Release.
func (m *Message) IsHeld() bool { return m.heldTag != 0 }

// Fetch has a held message land in Length bytes of a region, or of the program's own if that is nil.
// With no data it lands in the endpoint's memory. Events.Arrived follows, unless the connection has ended.
func (m *Message) Fetch(data []byte, region *fabric.Region) error {
	if err := m.Conn.Err(); err != nil {
		return err
	}
	m.Data, m.Region = data, region
	m.findRoom()
	m.receiveHeld()
	return nil
}

// receiveHeld discards the body if the message has no Data.
func (m *Message) receiveHeld() {
	c, tag := m.Conn, m.heldTag
	m.heldTag = 0
	c.receiveFor(m, receiveBody, tag, m.Data, m.Region)
}

// Reflect copies the start of a whole message's Data to an opaque region, by way of the other end of a
// connection. Unless it returns an error, the message is not Done until a further Events.Arrived. Err
// then says whether the copy failed, and the message is whole either way.
func (m *Message) Reflect(via *Conn, into []byte, region *fabric.Region) error {
	switch {
	case via.Err() != nil:
		return via.Err()
	case !m.Done || len(into) == 0 || len(into) > len(m.Data):
		return fabric.ErrInvalid
	case via.reflecting >= maxLanes:
		return fabric.ErrAgain
	}
	via.reflecting++
	m.Done, m.Err, m.legs = false, nil, 2
	number := via.announce(record{kind: reflect}, len(into))
	via.receiveFor(m, receiveReturn, returnTag|number, into, region)
	via.post(operation{purpose: sendOutward, tag: outwardTag | number, data: m.Data[:len(into)], context: m.number})
	return nil
}

// legEnded takes the end of a reflection's way out, or of its way back.
func (c *Conn) legEnded(m *Message, status fabric.Status) {
	if status != fabric.OK && m.Err == nil {
		m.Err = status
	}
	m.legs--
	if m.legs == 0 {
		c.reflecting--
		m.finish(m.Err)
	}
}

// mirror holds a peer's bytes between their way out and their way back.
type mirror struct {
	data   []byte
	number uint64
}

// onReflect reports whether the peer has kept to the protocol.
func (c *Conn) onReflect(word uint64) bool {
	e := c.endpoint
	number, length := parseAnnouncement(word)
	// The peer may learn that a reflection is over before we do.
	if length == 0 || length > uint64(e.maxMessage) || c.mirrors >= 2*maxLanes {
		return false
	}
	c.mirrors++
	m, context := e.mirrors.New()
	m.data, m.number = e.buffers.Get(int(length)), number
	c.postReceive(receiveOutward, c.receiveTag()|outwardTag|number, 0, m.data, nil, context)
	return true
}

func (c *Conn) outwardReceived(done *fabric.Completion) {
	context := done.Cookie.Extra
	m := c.endpoint.mirrors.Get(context)
	// A short body would have us send what the buffer held before.
	if done.Status == fabric.ErrTruncated || done.Status == fabric.OK && done.Length != uint64(len(m.data)) {
		c.disconnect(fabric.ErrProtocol)
	}
	if done.Status != fabric.OK || c.Err() != nil {
		c.freeMirror(context)
		return
	}
	c.post(operation{purpose: sendReturn, tag: returnTag | m.number, data: m.data, context: context})
}

func (c *Conn) freeMirror(context uint64) {
	e := c.endpoint
	c.mirrors--
	e.buffers.Put(e.mirrors.Get(context).data)
	e.mirrors.Free(context)
}

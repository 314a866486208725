package socket

// Buffered messages, from Send to Release, and the window that bounds them.

import "odl/fabric"

// Limits of buffered messages.
const (
	// Window is how much may be unread in one lane before its sender must wait. Each message counts
	// with Overhead bytes more than it has, and the last one may overshoot.
	Window   = 8 << 20
	Overhead = 1024
	// MaxInline is the longest message that is whole as soon as it is announced.
	MaxInline = 4000

	maxMessage = 1 << 30
	maxLanes   = 256
	// maxIdleBytes bounds the buffers that an endpoint keeps for later messages.
	maxIdleBytes = 64 << 20
)

// lane counts the use of one window in each direction.
type lane struct {
	// spent is what we have sent, less the credit that has come back.
	spent int
	// charged is the same for the peer, and released is the part of it that we have yet to give back.
	charged, released int
}

// Message is a buffered message that has been announced. It is valid until Release.
type Message struct {
	Conn   *Conn
	Lane   uint8
	Tag    uint16
	Length int
	// Data is where the message lands. Events.Arriving may set it to Length bytes of the program's, which
	// saves a copy; such a message must not be released before it is done.
	Data []byte
	// Region may be set with Data, if Length is above MaxInline. Once the region is closed, Data is
	// touched no more and the message may be released. It fails unless it was whole.
	// An opaque region needs a Length above fabric.MaxEager. If the message cannot land there after all,
	// it arrives with other Data and no Region.
	Region *fabric.Region
	// Deferred may be set by Events.Arriving, if Length is above MaxInline, to leave the message with its sender
	// until Resume. Call that before the connection's next Arriving returns, and before Release.
	Deferred bool
	// Done says that the message is whole, or has failed with Err.
	Done bool
	Err  error
	// Context is the program's to use.
	Context any

	number   uint64
	pooled   []byte
	released bool
	// heldTag is that of a body which has not been asked for. legs counts the parts of a reflection in flight.
	heldTag uint64
	legs    int
}

// Writable reports whether a lane has room for another message.
func (c *Conn) Writable(lane uint8) bool {
	return c.lanes[lane].spent < Window && c.remote.outbox.Len() == 0
}

func (c *Conn) reportWritable(lane uint8) {
	if writable := c.endpoint.events.Writable; writable != nil && c.Err() == nil {
		writable(c, lane)
	}
}

// Send sends a buffered message of at least one byte. It returns fabric.ErrAgain if the lane's window
// is full. Unless it returns an error, data is in use until Events.Sent reports the context.
func (c *Conn) Send(lane uint8, tag uint16, data []byte, context uint64) error {
	return c.SendFrom(nil, lane, tag, data, context)
}

// SendFrom is Send for data in a region, which may be nil. Closing the region takes the data back at
// once; a message that has not left then fails, and ends the connection. The message must be longer than
// the core's eager limit of 32 KiB, or it may end the peer's other connections too.
//
// From an opaque region a message of any length is held. Events.Sent then follows the receiver's Fetch or
// Release. It has fabric.ErrLocalAccess, and the connection goes on, if the bytes could not be moved.
func (c *Conn) SendFrom(region *fabric.Region, lane uint8, tag uint16, data []byte, context uint64) error {
	e := c.endpoint
	switch {
	case c.Err() != nil:
		return c.Err()
	case int(lane) >= len(c.lanes) || len(data) == 0 || region.IsOpaque() && !e.opaque:
		return fabric.ErrInvalid
	case len(data) > e.maxMessage:
		return fabric.ErrTooLong
	case c.lanes[lane].spent >= Window:
		return fabric.ErrAgain
	}
	c.lanes[lane].spent += len(data) + Overhead
	if region.IsOpaque() {
		c.sendHeld(region, lane, tag, data, context)
		return nil
	}
	if len(data) <= MaxInline {
		c.post(operation{purpose: sendInline, record: record{kind: inline, lane: lane, tag: tag}, data: data, region: region, context: context})
		return nil
	}
	e.bodies++
	c.sendRecord(record{kind: long, lane: lane, tag: tag}, uint64(len(data)))
	c.post(operation{purpose: sendBody, tag: bodyTag, data: data, region: region, context: context})
	return nil
}

// Notify has the peer's Events.Notified called, in order with the messages, however full the window is.
// It does nothing once the connection has ended.
func (c *Conn) Notify(lane uint8, tag uint16) {
	if c.Err() == nil {
		c.sendRecord(record{kind: notice, lane: lane, tag: tag}, 0)
	}
}

// Transferring reports whether a message longer than MaxInline is in flight, in either direction.
func (e *Endpoint) Transferring() bool { return e.bodies > 0 }

// onLaneRecord reports whether the peer has kept to the protocol.
func (c *Conn) onLaneRecord(r record, payload []byte) bool {
	e := c.endpoint
	word, hasWord := parseWord(payload)
	if int(r.lane) >= len(c.lanes) || r.kind.hasWord() && !hasWord {
		return false
	}
	switch l := &c.lanes[r.lane]; r.kind {
	case inline:
		return c.onMessage(r, uint64(len(payload)), payload, 0)
	case long:
		return word > MaxInline && c.onMessage(r, word, nil, 0)
	case held:
		number, length := parseAnnouncement(word)
		return e.opaque && c.onMessage(r, length, nil, heldTag|number)
	case reflect:
		return e.opaque && c.onReflect(word)
	case credit:
		if word > uint64(l.spent) {
			return false
		}
		l.spent -= int(word)
		c.reportWritable(r.lane)
	case notice:
		if e.events.Notified != nil {
			e.events.Notified(c, r.lane, r.tag)
		}
	default:
		return false
	}
	return true
}

func (c *Conn) onMessage(r record, length uint64, payload []byte, heldTag uint64) bool {
	e, l := c.endpoint, &c.lanes[r.lane]
	if length == 0 || length > uint64(e.maxMessage) || l.charged >= Window {
		return false
	}
	l.charged += int(length) + Overhead
	m, number := e.messages.New()
	m.Conn, m.Lane, m.Tag, m.Length, m.number = c, r.lane, r.tag, int(length), number
	m.heldTag = heldTag
	if e.events.Arriving != nil {
		e.events.Arriving(m)
	}
	switch {
	case r.kind == inline:
		m.findRoom()
		copy(m.Data, payload)
		m.finish(nil)
	case r.kind == long && !m.Deferred:
		m.receiveBody()
	}
	return true
}

// Resume starts to receive a deferred message. Data and Region may be set first, as in Events.Arriving.
func (m *Message) Resume() {
	m.Deferred = false
	if status := m.Conn.peerStatus; status != fabric.OK {
		m.finish(status)
		return
	}
	m.receiveBody()
}

func (m *Message) findRoom() {
	if m.Data == nil {
		m.pooled = m.Conn.endpoint.buffers.Get(m.Length)
		m.Data = m.pooled
	}
}

func (m *Message) receiveBody() {
	m.findRoom()
	if m.Conn.closed.Load() {
		m.finish(fabric.ErrCanceled)
		return
	}
	m.Conn.receiveFor(m, receiveBody, bodyTag, m.Data, m.Region)
}

// receiveFor posts the receive that a message waits for.
func (c *Conn) receiveFor(m *Message, p purpose, tag uint64, into []byte, region *fabric.Region) {
	c.endpoint.bodies++
	c.postReceive(p, c.receiveTag()|tag, 0, into, region, m.number)
}

func (c *Conn) bodyReceived(done *fabric.Completion) {
	m := c.endpoint.messages.Get(done.Cookie.Extra)
	switch {
	case done.Status != fabric.OK:
		m.finish(done.Status)
	case done.Length != uint64(m.Length):
		m.finish(fabric.ErrProtocol)
	default:
		if &done.Buffer[0] != &m.Data[0] {
			m.Data, m.Region = done.Buffer, nil
		}
		m.finish(nil)
	}
}

func (m *Message) finish(err error) {
	m.Done, m.Err = true, err
	if arrived := m.Conn.endpoint.events.Arrived; m.released {
		m.Release()
	} else if arrived != nil {
		arrived(m)
	}
}

// Release frees a message and its part of the window. If it is not done, that happens once it is.
func (m *Message) Release() {
	m.released = true
	if m.IsHeld() && m.Conn.Err() == nil {
		m.receiveHeld()
	} else if m.IsHeld() {
		m.Done = true
	}
	if !m.Done {
		return
	}
	c := m.Conn
	l := &c.lanes[m.Lane]
	l.released += m.Length + Overhead
	// Credit goes back in large pieces, unless the sender has run out.
	if (l.released >= Window/4 || l.charged >= Window) && c.Err() == nil {
		c.sendRecord(record{kind: credit, lane: m.Lane}, uint64(l.released))
		l.charged -= l.released
		l.released = 0
	}
	c.endpoint.buffers.Put(m.pooled)
	c.endpoint.messages.Free(m.number)
}

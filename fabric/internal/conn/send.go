package conn

// The send path, from the top: the owner takes a slot with Reserve, writes a body and a payload into
// it, and calls Send. That numbers the frame, pushes it onto a rail, and keeps what is needed to send
// it again. Flush then rings the doorbell. Frames that the connection sends by itself go first.

import (
	"odl/fabric/internal/clock"
	"odl/fabric/internal/wire"
	"odl/internal/proof"
)

// HasOutput reports whether the connection has frames of its own to send.
func (c *Conn) HasOutput() bool { return c.acks.due || c.MustGoFirst() }

// MustGoFirst reports whether the owner must call SendFirst in place of sending its next frame.
func (c *Conn) MustGoFirst() bool {
	return c.pendingErr != nil || c.byeDue || c.sender != nil && c.sender.HasLost()
}

// SendFirst sends a lost frame again, or a Bye. It reports false if it could not.
func (c *Conn) SendFirst() bool {
	switch {
	case c.pendingErr != nil:
		return false
	case c.sender != nil && c.sender.HasLost():
		return c.resend()
	}
	return c.sendBye()
}

// IsLossy reports whether frames are kept until they are acknowledged. The clock must then be
// up to date when they are sent.
func (c *Conn) IsLossy() bool { return c.sender != nil }

// Reserve returns a slot for a sequenced frame, or nil if a window or the ring is full.
func (c *Conn) Reserve() []byte {
	if c.sender == nil {
		return c.route.Rails[0].Slot()
	}
	if c.sender.Room() <= 0 {
		return nil
	}
	slot := c.chooseSlot(true)
	if slot == nil {
		c.AwaitRail()
	}
	return slot
}

// ReserveNext is Reserve for the rail of the last frame. Runs of frames on one rail cost less.
func (c *Conn) ReserveNext() []byte {
	if c.sender != nil && (c.sender.Room() <= 0 || c.sender.IsFull(c.rail)) {
		return nil
	}
	return c.route.Rails[c.rail].Slot()
}

// Send sends a sequenced frame, which fills the start of the reserved slot.
func (c *Conn) Send(frame []byte, kind wire.Kind, bodySize int) {
	c.SendLent(frame, kind, bodySize, nil, nil)
}

// SendLent is Send for a frame whose payload is a copy of source. If loan is not nil and source is
// the whole payload, a lost frame is made from source again, which saves a copy of each frame.
func (c *Conn) SendLent(frame []byte, kind wire.Kind, bodySize int, loan *Loan, source []byte) {
	if k := c.number(frame, kind); k != nil {
		rest := frame[wire.HeaderSize:]
		if len(rest) <= len(k.head) {
			bodySize = len(rest)
		}
		k.headSize = uint8(copy(k.head[:], rest[:bodySize]))
		c.keepPayload(k, rest[bodySize:], loan, source)
	}
}

// SendBulk is SendLent for a frame whose body is still to be put in. The receiver is polling the
// frame's first cache line, so this writes that last, and does not read it back.
func (c *Conn) SendBulk(frame []byte, kind wire.Kind, body *[wire.DataSize]byte, loan *Loan, source []byte) {
	*(*[wire.DataSize]byte)(frame[wire.HeaderSize:]) = *body
	if k := c.number(frame, kind); k != nil {
		*(*[wire.DataSize]byte)(k.head[:]), k.headSize = *body, wire.DataSize
		c.keepPayload(k, frame[wire.HeaderSize+wire.DataSize:], loan, source)
	}
}

// NextSeq returns the number of the next frame. Owner.Acknowledged brings it once the peer has all
// that has been sent so far.
func (c *Conn) NextSeq() uint32 { return c.seq }

// number pushes a sequenced frame. It returns the place to keep it, or nil if the link loses nothing.
// The copy is made afterwards, so that the receiver can start meanwhile.
func (c *Conn) number(frame []byte, kind wire.Kind) (k *keptFrame) {
	if s, clock := c.sender, c.port.Clock; s != nil {
		k = s.Add(c.rail, clock.Now)
		if s.Room() == 0 || s.IsFull(c.rail) {
			kind |= wire.AckNow
		}
		k.kind = kind
		if s.Unacknowledged() == 1 {
			clock.Schedule(s.ProbeAt())
		}
	}
	c.push(frame, kind, c.seq)
	c.seq++
	noteUse(kind)
	return k
}

// push puts the header on a frame, with our latest acknowledgement, and hands it to the rail.
func (c *Conn) push(frame []byte, kind wire.Kind, seq uint32) {
	// Field by field: Go builds a literal aside and copies it, with loads that stall on its stores.
	var h wire.Header
	h.Kind, h.Length, h.To, h.From, h.Epoch, h.Seq = kind, uint16(len(frame)), c.addr, c.port.addr, c.remoteEpoch, seq
	h.Ack, h.Sack = c.receiver.Ack()
	h.Put(frame)
	c.route.Rails[c.rail].Push(frame, c.port.Clock.Now)
	c.link.TxFrames++
	c.link.TxBytes += uint64(len(frame))
	c.host.TxFrames++
	c.host.TxBytes += uint64(len(frame))
	if !c.acks.inFull {
		c.acks.owed, c.acks.due, c.acks.at = 0, false, clock.Never
	}
}

// Flush rings the doorbells.
func (c *Conn) Flush() {
	if c.route == nil {
		return
	}
	for _, rail := range c.route.Rails {
		rail.Flush()
	}
}

// noteUse tells `odl run` of the first frame, sent or received, that is part of an operation.
// A handshake alone does not count: a program may connect and then use another transport.
func noteUse(kind wire.Kind) {
	if !proof.Recorded.Load() && kind.PayloadStart() != 0 {
		proof.Record()
	}
}

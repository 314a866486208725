package netconn

// The read path. arriving queues each message, and lets a long one land in the buffer of a Read that
// is waiting. read takes the messages in order.

import (
	"cmp"
	"errors"
	"io"
	"time"

	"odl/fabric/socket"
)

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) { return c.ReadFor(p, time.Time{}) }

// ReadFor is Read, but returns ErrPaused if it is still waiting at a time that is not zero. The buffer
// may then be on loan, so the next read must have the same one. A read after the deadline ends the loan.
func (c *Conn) ReadFor(p []byte, pause time.Time) (int, error) {
	c.reader.turn.Lock()
	defer c.reader.turn.Unlock()
	c.station.Lock()
	defer c.station.Unlock()
	n, err := c.read(p, pause)
	return n, c.fail("read", err)
}

func (c *Conn) read(p []byte, pause time.Time) (int, error) {
	r := &c.reader
	for !r.loan.isOut() {
		if err := c.interruption(r); err != nil || len(p) == 0 {
			return 0, err
		}
		if n := c.copyOut(p); n > 0 {
			return n, nil
		}
		if err := c.endOfStream(); err != nil {
			return 0, err
		}
		if hasPassed(pause) {
			return 0, ErrPaused
		}
		c.landing = p
		c.station.wait(&r.waiter, earliest(r.deadline, pause))
		c.landing = nil
	}
	return c.finishLanding(pause)
}

func (c *Conn) arriving(m *socket.Message) {
	r := &c.reader
	if c.unread.Len() == 0 && m.Length >= minInPlace && m.Length <= len(c.landing) && r.loan.begin(c.station, c.landing[:m.Length], r.deadline) {
		m.Data, m.Region = c.landing[:m.Length], r.loan.region
	}
	c.unread.Push(m)
	if m.Length >= minInPlace {
		r.wake() // to poll for it
	}
}

// finishLanding waits for the first message, which is landing in the caller's buffer.
func (c *Conn) finishLanding(pause time.Time) (int, error) {
	m := *c.unread.At(0)
	if err := c.awaitLoan(&c.reader, pause, func() bool { return m.Done }); err != nil {
		return 0, err
	}
	n, err := m.Length, m.Err
	if err == nil {
		c.dropFirst()
	}
	if c.closed || errors.Is(c.readErr, errAbandoned) {
		c.shut() // which had to leave the messages to us
	}
	if err != nil {
		return 0, cmp.Or(c.interruption(&c.reader), explain(err))
	}
	return n, nil
}

// copyOut copies from the messages that are whole.
func (c *Conn) copyOut(p []byte) (n int) {
	for n < len(p) && c.unread.Len() > 0 {
		m := *c.unread.At(0)
		if !m.Done || m.Err != nil {
			break
		}
		copied := copy(p[n:], m.Data[c.offset:])
		n += copied
		c.offset += copied
		if c.offset == m.Length {
			c.dropFirst()
		}
	}
	return n
}

func (c *Conn) dropFirst() {
	c.unread.Pop().Release()
	c.offset = 0
}

// endOfStream returns nil while more may come. A message that has failed stays first, and so
// hides those behind it.
func (c *Conn) endOfStream() error {
	cause := c.socket.Err()
	switch {
	case c.unread.Len() > 0 && (*c.unread.At(0)).Err != nil:
		return explain((*c.unread.At(0)).Err)
	case c.unread.Len() > 0:
		return nil
	case c.readErr != nil:
		return c.readErr
	case c.peerFinished || errors.Is(cause, io.EOF):
		return io.EOF
	case cause != nil:
		return explain(cause)
	}
	return nil
}

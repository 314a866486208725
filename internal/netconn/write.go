package netconn

// The write path. write cuts a buffer into pieces, and sends each from a copy or in place. sent hears
// that one has arrived.

import (
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
)

const (
	// copiedPiece is the most that the core sends without a further turn from us.
	copiedPiece = 32 << 10
	// minInPlace is the least for which saving a copy is worth waiting for the peer.
	minInPlace = 128 << 10
	maxPiece   = 4 << 20
	// maxInFlight is when a writer starts to wait for its copies to arrive. It covers a cable's round trip.
	maxInFlight = 512 << 10
)

// piece is a message on its way.
type piece struct {
	conn   *Conn
	length int
	// copied is nil if the piece is sent in place.
	copied []byte
}

// Write implements net.Conn.
func (c *Conn) Write(p []byte) (int, error) { return c.WriteFor(p, time.Time{}) }

// WriteFor is Write with the pause of ReadFor. After ErrPaused the next write must be of the rest of p.
func (c *Conn) WriteFor(p []byte, pause time.Time) (int, error) {
	c.writer.turn.Lock()
	defer c.writer.turn.Unlock()
	c.station.Lock()
	defer c.station.Unlock()
	n, err := c.write(p, pause)
	return n, c.fail("write", err)
}

func (c *Conn) write(p []byte, pause time.Time) (n int, err error) {
	w := &c.writer
	for {
		if w.loan.isOut() {
			if err := c.awaitLoan(w, pause, func() bool { return c.lentDone }); err != nil {
				return n, err
			}
			if c.writeErr != nil {
				return n, c.writeErr
			}
			n += c.lent
			if n == len(p) {
				return n, nil
			}
		}
		if err := c.whyUnwritable(); err != nil || len(p) == 0 {
			return n, err
		}
		if hasPassed(pause) {
			return n, ErrPaused
		}
		if !c.socket.Writable(0) || c.inFlight >= maxInFlight {
			c.station.wait(&w.waiter, earliest(w.deadline, pause))
			continue
		}
		copied, err := c.sendPiece(p[n:])
		n += copied
		if err != nil || n == len(p) {
			return n, err
		}
	}
}

func (c *Conn) whyUnwritable() error {
	if err := c.interruption(&c.writer); err != nil {
		return err
	}
	switch {
	case c.writeErr != nil:
		return c.writeErr
	case c.writeClosed:
		return unix.EPIPE
	case c.socket.Err() != nil:
		return explain(c.socket.Err())
	}
	return nil
}

// sendPiece sends the start of p. It returns how much it has copied, which is 0 if it has made a loan.
func (c *Conn) sendPiece(p []byte) (copied int, err error) {
	s, w := c.station, &c.writer
	data := p[:min(len(p), maxPiece)]
	sending, number := s.pieces.New()
	if len(data) >= minInPlace && w.loan.begin(s, data, w.deadline) {
		c.lent, c.lentDone = len(data), false
	} else {
		data = s.buffers.Get(min(len(p), copiedPiece))
		copied, sending.copied = copy(data, p), data
	}
	sending.conn, sending.length = c, len(data)
	c.inFlight += len(data) + socket.Overhead
	if err := c.socket.SendFrom(w.loan.region, 0, 0, data, number); err != nil {
		s.sent(number, fabric.ErrClosed)
		if w.loan.isOut() {
			w.loan.end()
		}
		return 0, explain(err)
	}
	return copied, nil
}

func (s *station) sent(number uint64, status fabric.Status) {
	done := *s.pieces.Get(number)
	s.pieces.Free(number)
	s.buffers.Put(done.copied)
	c := done.conn
	c.inFlight -= done.length + socket.Overhead
	c.lentDone = c.lentDone || done.copied == nil
	if status != fabric.OK && c.writeErr == nil {
		c.writeErr = explain(status)
	}
	c.writer.wake()
	c.wakeObserver()
}

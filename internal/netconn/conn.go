package netconn

// A connection's state, deadlines and end.

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric/socket"
	"odl/internal/fifo"
)

// The notices.
const (
	finished = iota + 1 // the sender will write no more
	aborted             // the closing that follows is not an orderly end
)

// Conn is one end of a stream. It implements net.Conn.
type Conn struct {
	station       *station
	socket        *socket.Conn
	local, remote Addr

	reader, writer direction
	// observer is woken by each change of state, for the Dial or Close that waits for one.
	observer *waiter

	// unread holds the messages that have been announced. offset bytes of the first have been read.
	unread fifo.Queue[*socket.Message]
	offset int
	// landing is the buffer of a Read that waits, in which the next message may land.
	landing []byte

	// inFlight counts what has been written and has not arrived, with socket.Overhead for each piece.
	inFlight int
	// lent is the length of the writer's loan. It is on its way until lentDone.
	lent     int
	lentDone bool

	closed, writeClosed, peerFinished bool
	// readErr follows the unread messages. writeErr fails every Write.
	readErr, writeErr error
}

// direction is what the readers, or the writers, of a connection share.
type direction struct {
	// turn admits one call at a time. It is taken before the station's mutex.
	turn sync.Mutex
	waiter
	deadline time.Time
	loan     loan
}

func (s *station) newConn(sc *socket.Conn, local, remote Addr) *Conn {
	c := &Conn{station: s, socket: sc, local: local, remote: remote}
	sc.Context = c
	return c
}

func (c *Conn) wakeAll() {
	c.reader.wake()
	c.writer.wake()
	c.wakeObserver()
}

func (c *Conn) wakeObserver() {
	if c.observer != nil {
		c.observer.wake()
	}
}

func (c *Conn) notified(notice uint16) {
	switch notice {
	case finished:
		c.peerFinished = true
	case aborted:
		c.readErr, c.writeErr = errReset, errReset
	}
	c.wakeAll()
}

// interruption returns why a call may not go on, whatever the peer has done.
func (c *Conn) interruption(d *direction) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.station.broken:
		return errInternal
	case hasPassed(d.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *Conn) fail(op string, err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, ErrPaused) {
		return err
	}
	return opError(op, c.local, c.remote, err)
}

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error { return c.setDeadline(t, &c.reader, &c.writer) }

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(t, &c.reader) }

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(t, &c.writer) }

func (c *Conn) setDeadline(t time.Time, directions ...*direction) error {
	c.station.Lock()
	defer c.station.Unlock()
	for _, d := range directions {
		d.deadline = t
		d.wake()
	}
	if c.closed {
		return c.fail("set", net.ErrClosed)
	}
	return nil
}

// CloseWrite gives the peer io.EOF after what has been written, and leaves this end able to read.
func (c *Conn) CloseWrite() error {
	c.station.Lock()
	defer c.station.Unlock()
	if c.closed {
		return c.fail("close", net.ErrClosed)
	}
	if !c.writeClosed {
		c.writeClosed = true
		c.socket.Notify(0, finished)
		c.writer.wake()
	}
	return nil
}

// abort ends the connection so that neither end takes the stream for whole.
func (c *Conn) abort() {
	c.readErr, c.writeErr = errAbandoned, errAbandoned
	c.socket.Notify(0, aborted)
	c.shut()
}

// shut closes the connection below, and drops what has not been read.
func (c *Conn) shut() {
	c.socket.Close()
	for c.unread.Len() > 0 && !c.reader.loan.isOut() {
		c.dropFirst()
	}
	c.wakeAll()
}

// Close implements net.Conn. No kernel finishes the work of a process that has ended, so it waits up to
// lingerTime for what was written to arrive, and returns an error if that is still on its way.
func (c *Conn) Close() error {
	s := c.station
	s.Lock()
	wasClosed := c.closed
	c.closed = true
	c.shut()
	s.Unlock()
	if wasClosed {
		return c.fail("close", net.ErrClosed)
	}
	linger(func() {
		c.awaitDelivery()
		s.release()
	})
	s.Lock()
	defer s.Unlock()
	if c.inFlight > 0 && c.writeErr == nil {
		return c.fail("close", fmt.Errorf("%w: what was written has not all arrived after %v, and is lost if this process ends first",
			unix.ETIMEDOUT, lingerTime))
	}
	return nil
}

func (c *Conn) awaitDelivery() {
	s := c.station
	s.Lock()
	defer s.Unlock()
	c.observer = new(waiter)
	for (c.socket.Closing() || c.inFlight > 0) && !s.broken {
		s.wait(c.observer, time.Time{})
	}
}

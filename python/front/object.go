package front

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"odl/internal/fault"
	"odl/internal/guard"
	"odl/internal/netconn"
)

// pauseTime is how long a call waits before it lets Python run its signal handlers.
const pauseTime = 100 * time.Millisecond

// object is what a handle stands for. One of its fields is set.
type object struct {
	listener *netconn.Listener
	dial     *dial
	conn     *netconn.Conn
}

// dial runs on a goroutine of its own, so that a pause does not start it afresh.
type dial struct {
	cancel context.CancelFunc
	done   chan struct{}
	// conn is nil once it has been taken.
	conn *netconn.Conn
	err  error
}

func beginDial(address string) *dial {
	ctx, cancel := context.WithCancel(context.Background())
	d := &dial{cancel: cancel, done: make(chan struct{}), err: net.ErrClosed}
	go func() {
		fault.MakeRoom()
		defer close(d.done)
		defer guard.Handle(nil)
		d.conn, d.err = netconn.Dial(ctx, address)
	}()
	return d
}

func (d *dial) take(pause time.Time) (conn *netconn.Conn, err error) {
	select {
	case <-d.done:
		conn, err, d.conn, d.err = d.conn, d.err, nil, net.ErrClosed
		return conn, err
	case <-time.After(time.Until(pause)):
		return nil, netconn.ErrPaused
	}
}

func (d *dial) close() error {
	d.cancel()
	<-d.done
	if d.conn != nil {
		return d.conn.Close()
	}
	return nil
}

func (o *object) take(deadline time.Time) (conn *netconn.Conn, err error) {
	pause := time.Now().Add(pauseTime)
	isLast := !deadline.IsZero() && deadline.Before(pause)
	if isLast {
		pause = deadline
	}
	if o.dial != nil {
		conn, err = o.dial.take(pause)
	} else {
		conn, err = o.listener.AcceptFor(pause)
	}
	if isLast && errors.Is(err, netconn.ErrPaused) {
		err = os.ErrDeadlineExceeded
	}
	return conn, err
}

func (o *object) move(sending bool, buffer []byte, deadline time.Time) (done int, err error) {
	pause := time.Now().Add(pauseTime)
	// The calls report a closed connection themselves, and must run then too, to end a loan.
	if sending {
		_ = o.conn.SetWriteDeadline(deadline)
		return o.conn.WriteFor(buffer, pause)
	}
	_ = o.conn.SetReadDeadline(deadline)
	for {
		n, err := o.conn.ReadFor(buffer[done:], pause)
		done += n
		if err != nil || done == len(buffer) {
			return done, err
		}
		if time.Now().After(pause) {
			return done, netconn.ErrPaused
		}
	}
}

// close may be called again.
func (o *object) close() (err error) {
	switch {
	case o.dial != nil:
		err = o.dial.close()
	case o.listener != nil:
		err = o.listener.Close()
	default:
		err = o.conn.Close()
	}
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

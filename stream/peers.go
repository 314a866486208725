package stream

// The handles at the other end: how they are found, what they tell us, and how they leave.

import (
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/fault"
	"odl/internal/limits"
)

const (
	// service is what handles listen for. It changes with the meaning of their messages and notices.
	service    = 1
	redialTime = time.Second
)

// The notices. Each is about the stream that has the number of its lane.
const (
	opened = iota + 1 // the sender has opened the stream
	closed            // the sender has closed the stream
	forget            // the early messages for the stream belong to another process
)

// peer is a handle at the other end. It is the Context of its connections.
type peer struct {
	// conn is the connection that we send on. Two handles that dial each other at once have a second.
	conn, second *socket.Conn
	// talked marks our streams that have sent to it or heard from it.
	talked [streams]bool
}

// dial calls every port that a peer may have. Both sides listen before they dial, so of two handles
// that open at the same moment at least one finds the other.
func (d *device) dial() {
	for _, address := range d.cable.peerAddresses(d.endpoint.Core().Address()) {
		if d.dialing[address.Port] || d.peerAt(address.Port) != nil {
			continue
		}
		if _, err := d.endpoint.Dial(address, service); err != nil {
			d.dialLater()
			return
		}
		d.dialing[address.Port] = true
	}
}

// dialLater is for a cable that is out, since neither side would otherwise dial again.
func (d *device) dialLater() {
	if d.redial != nil {
		return
	}
	d.redial = time.AfterFunc(redialTime, func() {
		fault.MakeRoom()
		d.endpoint.Lock()
		defer d.endpoint.Unlock()
		d.redial = nil
		if d.stopped {
			return
		}
		d.cable.refresh()
		if d.cable.Up {
			d.dial()
		} else {
			d.dialLater()
		}
	})
}

func (d *device) dialEnded(c *socket.Conn) {
	delete(d.dialing, c.RemoteAddress().Port)
	d.opening = d.opening && len(d.dialing) > 0
	d.general.wake()
}

func (d *device) connected(c *socket.Conn) {
	d.dialEnded(c)
	d.addConn(c)
}

// addConn takes a connection that either end has dialed.
func (d *device) addConn(c *socket.Conn) {
	address := c.RemoteAddress()
	known := d.peerAt(address.Port)
	switch {
	case !d.cable.reaches(address):
		c.Close()
	case known == nil:
		d.addPeer(c)
	case known.second == nil:
		c.Context, known.second = known, c
	default:
		c.Close()
	}
}

func (d *device) peerAt(port uint16) *peer {
	for _, p := range d.peers {
		if p.conn.RemoteAddress().Port == port {
			return p
		}
	}
	return nil
}

// addPeer tells a new peer which streams we have, and sends it the early messages.
func (d *device) addPeer(c *socket.Conn) {
	p := &peer{conn: c}
	c.Context, d.peers = p, append(d.peers, p)
	for id := range streams {
		s, to := &d.streams[id], &d.destinations[id]
		if s.open {
			c.Notify(s.id, opened)
		}
		s.lost, to.gone = 0, 0
		for i := range to.early.Len() {
			d.transmit(p, *to.early.At(i))
		}
	}
	d.wakeAll()
}

func (d *device) disconnected(c *socket.Conn) {
	why := c.Err()
	if errors.Is(why, fabric.ErrCableDown) || errors.Is(why, fabric.ErrUnreachable) {
		d.dialLater()
	}
	c.Close()
	if p, ok := c.Context.(*peer); ok {
		d.removePeer(p, why)
		return
	}
	// The handle would otherwise wait for ever for a peer that is there already.
	if d.opening && limits.FileShortages() != d.shortages {
		d.outOfFiles = true
		d.breakDown()
	}
	d.dialEnded(c)
}

// removePeer leaves the peer's messages that have arrived readable.
func (d *device) removePeer(p *peer, why error) {
	fabric.Log().Debug("a stream peer has left", zap.Stringer("peer", p.conn.RemoteAddress()), zap.Error(why))
	p.conn.Close()
	if p.second != nil {
		p.second.Close()
	}
	d.peers = slices.DeleteFunc(d.peers, func(other *peer) bool { return other == p })
	status := fabric.ErrPeerClosed // for io.EOF
	errors.As(why, &status)
	errno := errnoOf(status)
	for id := range streams {
		if to := &d.destinations[id]; to.holder == p {
			to.open, to.gone = false, errno
		}
		// What waited at the peer has gone with it.
		d.streams[id].dropMessages(func(m *socket.Message) bool { return m.IsHeld() && m.Conn.Context == p })
		// After an orderly close, readers go on waiting: a server outlives its clients.
		if s := &d.streams[id]; s.open && errno != unix.EPIPE && (p.talked[id] || len(d.peers) == 0) {
			s.lost = errno
		}
		d.match(&d.streams[id])
	}
	d.wakeAll()
}

func errnoOf(status fabric.Status) unix.Errno {
	switch status {
	case fabric.OK:
		return 0
	case fabric.ErrPeerClosed:
		return unix.EPIPE
	case fabric.ErrPeerLost:
		return unix.ECONNRESET
	case fabric.ErrCableDown, fabric.ErrUnreachable:
		return unix.ENOTCONN
	case fabric.ErrAccess, fabric.ErrLocalAccess:
		return unix.EOPNOTSUPP
	default:
		return unix.EIO
	}
}

func (d *device) notifyAll(id uint8, notice uint16) {
	for _, p := range d.peers {
		p.conn.Notify(id, notice)
	}
}

func (d *device) notified(c *socket.Conn, id uint8, notice uint16) {
	p := c.Context.(*peer)
	switch to := &d.destinations[id]; notice {
	case opened:
		d.setHolder(id, p)
	case closed:
		if to.holder == p {
			to.open = false
		}
	case forget:
		d.forgetMessages(&d.streams[id], p)
	}
}

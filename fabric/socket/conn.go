package socket

// A connection's life: the handshake, tagged messages, and the end.

import (
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"odl/fabric"
)

// maxConns bounds the connections with one peer at which Dial fails. Twice as many bound those that
// the peer can make us remember. A connection counts until both ends have closed it.
const maxConns = 1 << 16

// ErrRefused is the error of a connection that no listener has accepted.
var ErrRefused = errors.New("the peer refused the connection")

// Conn is one end of a connection.
type Conn struct {
	// Context is the program's to use.
	Context any

	endpoint *Endpoint
	peer     *fabric.Peer
	remote   *remote
	// id is in what this end receives, and id^1 in what it sends. It is odd at the end that dialed.
	id     uint32
	handle uint32
	// refs counts the operations in flight, and one for the program until it calls Close.
	refs int

	established, closeDelivered bool
	closed                      atomic.Bool
	err                         atomic.Pointer[error]
	// peerStatus says why the peer is down, or is OK.
	peerStatus fabric.Status
	lanes      []lane

	// lastNumber is that of the latest held or reflected body. reflecting counts our reflections in
	// flight, and mirrors the peer's.
	lastNumber          uint64
	reflecting, mirrors int
}

// Listen has accept called, as one of the Events, with each connection that is dialed to a service.
// It refuses one by closing it at once. A nil accept stops listening.
func (e *Endpoint) Listen(service uint64, accept func(*Conn)) {
	if accept == nil {
		delete(e.listeners, service)
		return
	}
	e.listeners[service] = accept
	e.postSlots()
}

// Dial starts a connection to a service of another endpoint, or of this one. It takes messages at once.
// Either Connected or Disconnected follows.
func (e *Endpoint) Dial(address fabric.Address, service uint64) (*Conn, error) {
	peer, err := e.core.Peer(address)
	if err != nil {
		return nil, err
	}
	conns := e.connsWith(peer)
	if len(conns) >= maxConns {
		return nil, fmt.Errorf("%w: there are already %d connections with %v", fabric.ErrInvalid, maxConns, address)
	}
	id := uint32(0)
	for id == 0 || conns[id] != nil {
		e.lastDialed++
		id = e.lastDialed<<1&maxID | 1
	}
	e.postSlots()
	c := e.newConn(peer, id)
	c.sendRecord(record{kind: connect, tag: version}, service)
	return c, nil
}

func (e *Endpoint) newConn(peer *fabric.Peer, id uint32) *Conn {
	if e.remotes[peer] == nil {
		e.remotes[peer] = &remote{conns: map[uint32]*Conn{}}
	}
	c := &Conn{endpoint: e, peer: peer, remote: e.remotes[peer], id: id, refs: 1, lanes: make([]lane, e.lanes)}
	c.handle = e.byHandle.Add(c)
	c.remote.conns[id] = c
	return c
}

func (c *Conn) unref() {
	c.refs--
	if c.refs > 0 {
		return
	}
	e := c.endpoint
	e.recent = nil
	e.byHandle.Remove(c.handle)
	delete(c.remote.conns, c.id)
	if len(c.remote.conns) == 0 {
		delete(e.remotes, c.peer)
	}
}

func (e *Endpoint) onConnect(peer *fabric.Peer, r record, payload []byte) {
	conns := e.connsWith(peer)
	if r.id&1 != 0 || r.id > maxID || conns[r.id] != nil || len(conns) >= 2*maxConns {
		return
	}
	c := e.newConn(peer, r.id)
	c.established = true
	service, ok := parseWord(payload)
	listener := e.listeners[service]
	if !c.checkVersion(r.tag) || !ok || listener == nil {
		c.Close()
		return
	}
	listener(c)
	if !c.closed.Load() {
		c.sendRecord(record{kind: accept}, 0)
	}
}

// onStrayAccept ends a connection that our port's last owner dialed, and that the peer takes for ours.
func (e *Endpoint) onStrayAccept(peer *fabric.Peer, id uint32) {
	if len(e.connsWith(peer)) < 2*maxConns {
		c := e.newConn(peer, id)
		c.closed.Store(true)
		c.disconnect(fabric.ErrClosed)
		c.post(operation{purpose: sendClose, record: record{kind: closing, tag: version}})
		c.unref()
	}
}

// checkVersion reports whether the peer speaks our version, and logs it if not.
func (c *Conn) checkVersion(theirs uint16) bool {
	if e := c.endpoint; theirs != version && time.Since(e.mismatchLogged) > time.Second {
		e.mismatchLogged = time.Now()
		fabric.Log().Error(fmt.Sprintf("a peer speaks version %d of the connection protocol, and we speak %d", theirs, version),
			zap.Stringer("peer", c.RemoteAddress()))
	}
	return theirs == version
}

// onClose takes the peer's close record, which is a refusal if nothing came before it.
func (c *Conn) onClose(r record) {
	switch {
	case !c.checkVersion(r.tag):
		c.disconnect(fabric.ErrVersion)
	case !c.established:
		c.disconnect(ErrRefused)
	default:
		c.disconnect(io.EOF)
	}
}

// RemoteAddress returns the address of the other end. It needs no lock.
func (c *Conn) RemoteAddress() fabric.Address { return c.peer.Address() }

// Established reports whether a listener has accepted the connection, even if it has ended since.
func (c *Conn) Established() bool { return c.established }

// Err returns nil while the connection lasts. After that it is io.EOF if the other end closed it,
// ErrRefused, or a fabric.Status. It needs no lock.
func (c *Conn) Err() error {
	if err := c.err.Load(); err != nil {
		return *err
	}
	return nil
}

// A tag on the wire is the sender's id for the connection, two marks, and 32 bits of the program's.
const (
	lastTag = 1 << 32 // marks the empty message that follows all others
	bodyTag = 1 << 33 // marks the body of a buffered message
	idShift = 34
	maxID   = 1<<(64-idShift) - 1
)

func (c *Conn) sendTag() uint64    { return uint64(c.id^1) << idShift }
func (c *Conn) receiveTag() uint64 { return uint64(c.id) << idShift }

func (c *Conn) context(p purpose) uint64 { return uint64(p)<<32 | uint64(c.handle) }

// Post sends a tagged message, as the core's Post does. It overwrites the Peer, the high half of
// the Tag and Cookie.Context, so the program's context goes in Cookie.Extra. If the other end has
// closed the connection, it discards the message. Post needs no lock, but must not run during Close.
func (c *Conn) Post(op *fabric.Op) error {
	if c.closed.Load() {
		return fabric.ErrClosed
	}
	if err := c.Err(); err != nil && !c.established {
		return err
	}
	op.Peer, op.Flags, op.Cookie.Context = c.peer, op.Flags|fabric.Tagged, c.context(tagged)
	op.Tag = c.sendTag() | op.Tag&math.MaxUint32
	return c.endpoint.core.Post(op)
}

// Receive posts a receive for a tagged message. The rules are those of Post. A receive that gets no
// message ends when the peer dies, or with fabric.ErrCanceled when this end is closed.
func (c *Conn) Receive(r *fabric.Receive) error {
	if c.closed.Load() {
		return fabric.ErrClosed
	}
	r.Peer, r.Flags, r.Cookie.Context = c.peer, r.Flags|fabric.Tagged, c.context(tagged)
	r.Tag, r.Ignore = c.receiveTag()|r.Tag&math.MaxUint32, r.Ignore&math.MaxUint32
	return c.endpoint.core.Receive(r)
}

// Close ends the connection. What was sent still goes, and completes as usual. Receives that have no
// message are canceled, and what the peer has sent or still sends is discarded, so that it takes no
// room from other connections.
func (c *Conn) Close() {
	if c.closed.Swap(true) {
		return
	}
	c.disconnect(fabric.ErrClosed)
	c.cancel(tagged)
	c.cancelBodies()
	c.post(operation{purpose: sendRecord, tag: lastTag})
	c.post(operation{purpose: sendClose, record: record{kind: closing, tag: version}})
	c.discardNext()
	c.unref()
}

// Closing reports whether Close has been called, and the peer is alive but has not heard of it yet.
// Until then, a process that ends with no Endpoint.Close may leave the peer's last sends unacknowledged.
func (c *Conn) Closing() bool { return c.closed.Load() && !c.closeDelivered && !c.endpoint.closed }

func (c *Conn) cancel(p purpose) {
	for c.endpoint.core.Cancel(c.context(p)) {
	}
}

func (c *Conn) cancelBodies() {
	c.cancel(receiveBody)
	c.cancel(receiveOutward)
	c.cancel(receiveReturn)
}

// discardNext drops the next tagged message or body. If the peer is down, it drops all that are stored.
func (c *Conn) discardNext() {
	core := c.endpoint.core
	all := fabric.Receive{Flags: fabric.Tagged, Peer: c.peer, Tag: c.receiveTag(), Ignore: 1<<idShift - 1}
	if c.peerStatus == fabric.OK {
		c.postReceive(discard, all.Tag, all.Ignore, nil, nil, 0)
		return
	}
	for {
		stored, found := core.Peek(&all, true)
		if !found {
			return
		}
		_, _ = core.Discard(stored.Claim) // it fails only once the endpoint is closing
	}
}

func (c *Conn) discarded(done *fabric.Completion) {
	if done.Status != fabric.OK && done.Status != fabric.ErrTruncated {
		c.lose(done.Status)
	} else if done.Tag&lastTag == 0 {
		c.discardNext()
	}
}

// lose notes that the peer is down. Its last records may still be stored in the core, so the
// connection ends only in disconnectLost.
func (c *Conn) lose(status fabric.Status) {
	if c.peerStatus == fabric.OK {
		c.peerStatus = status
		c.refs++
		c.endpoint.lost = append(c.endpoint.lost, c)
	}
}

func (e *Endpoint) disconnectLost() {
	lost := e.lost
	e.lost = nil
	for _, c := range lost {
		// The core keeps the receives for a peer that closed in good order until ODL_TIMEOUT.
		c.cancelBodies()
		if c.closed.Load() {
			c.cancel(discard)
			c.discardNext()
		}
		c.disconnect(c.peerStatus)
		c.unref()
	}
}

// disconnect records why the connection has ended, and tells the program, once.
func (c *Conn) disconnect(cause error) {
	e := c.endpoint
	if c.err.CompareAndSwap(nil, &cause) && !c.closed.Load() && !e.closed && e.events.Disconnected != nil {
		e.events.Disconnected(c)
	}
}

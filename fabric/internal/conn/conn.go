package conn

import (
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/link"
	"odl/fabric/internal/reliable"
	"odl/fabric/internal/wire"
	"odl/internal/limits"
)

// Why a connection ends. Its owner may also end it with an error of its own.
var (
	ErrClosed      = errors.New("the peer closed its endpoint")
	ErrExited      = errors.New("the peer's process ended with its endpoint open")
	ErrLost        = errors.New("the peer is gone")
	ErrCableDown   = errors.New("the cable stayed out for longer than ODL_TIMEOUT")
	ErrUnreachable = errors.New("no link reaches the peer's host")
	ErrProtocol    = errors.New("the peer broke the protocol")
	ErrVersion     = errors.New("the peer speaks another version of odl's protocol")
	ErrMemoryGone  = errors.New("the program unmapped a buffer that it was sending")
)

// State is where a connection is in its life. One that is Down may be dialled again.
type State uint8

// The states.
const (
	Idle State = iota
	Dialling
	Established
	Down
)

// Owner is the user of one connection.
type Owner interface {
	// Opened is called when the connection has a route. It returns the credit to tell the peer of.
	Opened() (credit uint32)
	// Established brings the credit that the peer gives.
	Established(credit uint32)
	// Deliver takes a sequenced frame's body, and reports false if the peer has broken the protocol.
	Deliver(kind wire.Kind, body []byte) bool
	// Acknowledged says that the peer has every frame numbered before ack.
	Acknowledged(ack uint32)
	// Wake asks for a turn to send. The owner gives turns for as long as HasOutput says so.
	Wake()
	// Failed ends what Opened began.
	Failed(err error, wasEstablished bool)
}

// Conn is the connection to one peer.
type Conn struct {
	port    *Port
	owner   Owner
	link    *Link
	address Address
	addr    wire.PortAddr
	state   State
	// err is why the connection is down.
	err error
	// born and remoteBorn are from the last Hello or Welcome in each direction.
	born, remoteBorn uint64
	// earlyHellos counts those that may have come before the peer's port opened, and whose notice is not yet here.
	earlyHellos int
	session
}

// session is the state that starts afresh each time a peer is dialled.
type session struct {
	route *link.Route
	host  *HostStats
	// rail is the one that the last slot came from.
	rail int
	// Bit i of goneRails says that rail i found no port, and of heardRails that it once had one.
	goneRails, heardRails uint8
	// isGreeted says that a Hello or a Welcome has come.
	isGreeted bool
	// isGone is the link's word that the peer has closed its port.
	isGone bool
	// hangUp, if not nil, ends the ring that the peer's greeting came on.
	hangUp func()
	// usesDirect says that the peer has been given an address in this process.
	usesDirect bool
	// byeDue says that a Bye waits for room, and byeWord is its body.
	byeDue  bool
	byeWord uint32
	// epoch is what frames to us carry, and our first sequence number; remoteEpoch is the peer's.
	epoch, remoteEpoch uint32
	// credit is what our Hello and Welcome carry.
	credit uint32

	// seq is our next sequence number, and acked the first that the peer lacks.
	seq, acked uint32
	// sender is nil on a link that loses nothing.
	sender   *reliable.Sender[keptFrame]
	receiver reliable.Receiver
	acks     ackState
	// pendingErr, if not nil, ends the connection when the timers next run.
	pendingErr error

	helloAt, helloPause, keepaliveAt time.Duration
	// downSince is when the last rail went down, and byeAt when we said goodbye, or 0.
	downSince, byeAt time.Duration
}

// Init prepares a connection, which is Idle until it is dialled or its peer dials us.
func (c *Conn) Init(port *Port, owner Owner, address Address, on *Link) {
	*c = Conn{port: port, owner: owner, link: on, address: address, addr: address.PortAddr()}
}

// State returns the connection's state.
func (c *Conn) State() State { return c.state }

// IsOpen reports whether the connection is Dialling or Established.
func (c *Conn) IsOpen() bool { return c.state == Dialling || c.state == Established }

// Err returns why the connection is Down, or nil.
func (c *Conn) Err() error { return c.err }

// Epoch differs from one dialling to the next. It is 0 unless the connection is open.
func (c *Conn) Epoch() uint32 { return c.epoch }

// Link returns the link that the connection uses.
func (c *Conn) Link() *Link { return c.link }

// Direct returns the way to copy to and from the peer's memory, or nil.
func (c *Conn) Direct() link.Direct { return c.route.Direct }

// AllowDirect is called before the peer is told an address in this process.
func (c *Conn) AllowDirect() { c.usesDirect = true }

// AllowsDirect reports whether AllowDirect has been called.
func (c *Conn) AllowsDirect() bool { return c.usesDirect }

// Dial starts the handshake of a connection that is not open. If that fails at once, Err says why
// and the owner is not called.
func (c *Conn) Dial() {
	if c.open() {
		c.sayHello()
	}
}

// open gets a route, and starts a session.
func (c *Conn) open() bool {
	p := c.port
	var route *link.Route
	route, err := c.link.port.Dial(c.address.Host, c.address.Port, func() { c.noteGone(route) })
	if err != nil {
		c.state, c.err = Down, ErrLost
		if !errors.Is(err, link.ErrNoPort) {
			c.err = ErrUnreachable
			limits.Explain(err)
			p.Log.Error("cannot connect", zap.Stringer("peer", c.address), zap.Error(err))
		}
		return false
	}
	epoch := uint32(p.Random())
	for epoch == 0 || p.byEpoch[epoch] != nil {
		epoch = uint32(p.Random())
	}
	c.state, c.err, c.born = Dialling, nil, max(c.born+1, p.WallClock())
	c.session = session{
		route: route, host: c.link.statsFor(c.address.Host), epoch: epoch, seq: epoch, acked: epoch,
		acks: ackState{at: clock.Never, every: 1}, helloAt: clock.Never, keepaliveAt: clock.Never,
	}
	c.notePath()
	now := p.Clock.Read()
	if !c.link.Lossless {
		c.sender = reliable.NewSender[keptFrame](epoch)
		p.lossy++
	}
	if !c.link.ReportsDeath {
		c.keepaliveAt = now + p.keepaliveInterval()
		p.Clock.Schedule(c.keepaliveAt)
	}
	p.byEpoch[epoch], p.open = c, append(p.open, c)
	c.credit = c.owner.Opened()
	return true
}

// FailLater marks the connection as failed, and stops its output. Use it while iterating over its
// queues; the next run of the timers calls Fail.
func (c *Conn) FailLater(err error) {
	c.pendingErr = err
	c.port.Clock.Schedule(0)
}

// Fail ends an open connection, and tells the peer and the owner.
func (c *Conn) Fail(err error) {
	if !c.IsOpen() {
		return
	}
	wasEstablished := c.state == Established
	peerSaidBye := errors.Is(err, ErrClosed) || errors.Is(err, ErrExited)
	if wasEstablished && !peerSaidBye {
		c.sendReset()
		if c.isGone && c.hangUp != nil {
			// A peer that had no room for our ring has hung up on it, and is still waiting for our Welcome.
			c.hangUp()
		}
	}
	if !peerSaidBye && !c.port.IsClosing && (wasEstablished || !errors.Is(err, ErrLost)) {
		message := "connection failed"
		if errors.Is(err, ErrCableDown) {
			message += ": " + c.describeOutage()
		}
		c.port.Log.Warn(message, zap.Stringer("peer", c.address), zap.String("link", c.link.Name), zap.Error(err))
	}
	c.Drop()
	c.err = err
	c.owner.Failed(err, wasEstablished)
}

// Drop ends an open connection without a word to the peer or the owner.
func (c *Conn) Drop() {
	p := c.port
	if c.usesDirect {
		c.route.Direct.Revoke()
	}
	c.route.Close()
	for frame := range c.receiver.Held() {
		p.Pool.Put(frame)
	}
	if c.sender != nil {
		for frame := range c.sender.Frames() {
			c.release(frame)
		}
		p.lossy--
	}
	delete(p.byEpoch, c.epoch)
	p.open = slices.DeleteFunc(p.open, func(other *Conn) bool { return other == c })
	p.recent = nil
	c.state, c.err, c.session = Down, ErrClosed, session{}
}

package conn

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/link"
	"odl/fabric/internal/reliable"
	"odl/fabric/internal/wire"
)

const (
	firstHelloPause = time.Millisecond
	// strayPause bounds the work that frames of no connection can cause.
	strayPause = 5 * time.Millisecond
	// maxEarlyHellos bounds the round trips that it takes to believe in a peer's death.
	maxEarlyHellos = 16
)

func (c *Conn) sayHello() {
	c.greet(wire.KindHello)
	if c.address.Secret == 0 && !c.isGreeted {
		c.earlyHellos = min(c.earlyHellos+c.Rails(), maxEarlyHellos)
	}
	if c.sender != nil {
		c.helloPause = min(max(2*c.helloPause, firstHelloPause), reliable.MaxProbeInterval)
		c.helloAt = c.port.Clock.Now + c.helloPause
		c.port.Clock.Schedule(c.helloAt)
	}
}

// greet sends a Hello or a Welcome on every rail, which also finds those that lack the peer's port.
func (c *Conn) greet(kind wire.Kind) {
	own := c.port.address
	hello := wire.Hello{Host: own.Host, Epoch: c.epoch, Secret: own.Secret, YourSecret: c.address.Secret, Born: c.born}
	for i := range c.route.Rails {
		if slot := c.slotOn(i); slot != nil {
			hello.Put(slot[wire.HeaderSize:])
			c.push(slot[:wire.HeaderSize+wire.HelloSize], kind, wire.Terms(c.credit))
		}
	}
	c.Flush()
}

func (p *Port) onHello(l *Link, in *link.Inbox, h *wire.Header, body []byte) bool {
	var hello wire.Hello
	if !hello.Parse(body) {
		return false
	}
	from := Address{Host: hello.Host, Port: h.From.Port(), Secret: hello.Secret}
	if !from.IsValid() || from.PortAddr() != h.From || hello.Epoch == 0 {
		return false
	}
	c := p.accept(l, from, h, &hello)
	if c == nil {
		p.refuse(l, h.From, hello.Epoch)
		return false
	}
	if c.state == Established && hello.Epoch != c.remoteEpoch {
		if hello.Born <= c.remoteBorn {
			return false
		}
		// The peer has restarted.
		c.Fail(ErrLost)
	}
	if c.state == Dialling && c.isGone && c.hasSuccessor() {
		c.Fail(ErrLost)
	}
	wasOpen := c.IsOpen()
	if !wasOpen {
		c.link = l
		if !c.open() {
			if in.HangUp != nil {
				in.HangUp()
			}
			return true
		}
	}
	c.followRoute()
	c.noteGreeting(in)
	if c.state == Dialling && c.mayBeGivenUp() {
		c.remoteEpoch = hello.Epoch
		if !wasOpen {
			c.sayHello()
		}
	} else {
		c.establish(in, h, &hello)
	}
	c.greet(wire.KindWelcome)
	return true
}

// mayBeGivenUp reports whether a Hello's sender can have dialled before this port opened. A module has then
// told it that the port is closed, so only a Welcome shows that it still wants the connection.
func (c *Conn) mayBeGivenUp() bool { return c.port.address.Secret == 0 && !c.link.ReportsDeath }

func (c *Conn) noteGreeting(in *link.Inbox) {
	c.heardRails |= c.railsInto(in)
	if !c.isGreeted {
		c.isGreeted, c.goneRails = true, 0
	}
}

// accept returns the connection that a Hello is for, or nil if it must be refused.
func (p *Port) accept(l *Link, from Address, h *wire.Header, hello *wire.Hello) *Conn {
	if hello.YourSecret != p.address.Secret {
		return nil
	}
	c := p.acceptor.Find(from)
	switch {
	case !p.speaksOurVersion(from, h):
		if c != nil && c.state == Dialling {
			c.Fail(ErrVersion)
		}
		return nil
	case p.IsClosing && (c == nil || !c.IsOpen()):
		return nil
	case c == nil:
		return p.acceptor.Admit(from, l)
	case c.state == Down && hello.Born == c.remoteBorn:
		// This is a late copy of the Hello of a connection that has ended.
		return nil
	}
	return c
}

// hasSuccessor reports whether the port that we dialled has a new owner with the same address. If not,
// a Hello is from the one that has gone, and the messages that it left behind must be taken in.
func (c *Conn) hasSuccessor() bool { return c.address.Secret == 0 && c.isPortOpen() }

func (c *Conn) isPortOpen() bool {
	route, err := c.link.port.Dial(c.address.Host, c.address.Port, func() {})
	if err == nil {
		route.Close()
	}
	return err == nil
}

func (c *Conn) onWelcome(in *link.Inbox, h *wire.Header, body []byte) bool {
	var hello wire.Hello
	if !hello.Parse(body) || hello.Secret != c.address.Secret || hello.Epoch == 0 {
		return false
	}
	if c.state == Dialling && !c.port.speaksOurVersion(c.address, h) {
		// Version 1 does not look at ours, and takes the connection for established.
		c.sendReset()
		c.Fail(ErrVersion)
		return false
	}
	c.noteGreeting(in)
	c.establish(in, h, &hello)
	return true
}

func (c *Conn) establish(in *link.Inbox, h *wire.Header, hello *wire.Hello) {
	if c.state != Dialling {
		return
	}
	c.state, c.remoteEpoch, c.remoteBorn, c.helloAt = Established, hello.Epoch, hello.Born, clock.Never
	c.receiver.Start(hello.Epoch)
	// A peer that gives the connection up closes its rings, even if its Reset finds no room.
	route := c.route
	in.Ended = func() { c.noteGone(route) }
	c.hangUp = in.HangUp
	_, credit := wire.ParseTerms(h.Seq)
	c.owner.Established(credit)
}

// speaksOurVersion looks at the header of a Hello or Welcome, and logs a mismatch.
func (p *Port) speaksOurVersion(from Address, h *wire.Header) bool {
	version, _ := wire.ParseTerms(h.Seq)
	if version != wire.Version && p.Clock.Read() >= p.mismatchAt {
		p.mismatchAt = p.Clock.Now + time.Second
		p.Log.Error(fmt.Sprintf("refusing a peer: it speaks protocol version %d, and we speak %d", version, wire.Version),
			zap.Stringer("peer", from))
	}
	return version == wire.Version
}

// explainHangUp is for a peer on this host that hung up before its Welcome. If it is still there it has
// refused us, and only its own log says why.
func (c *Conn) explainHangUp() {
	if p := c.port; p.Clock.Now >= p.mismatchAt && !p.IsClosing && c.isPortOpen() {
		p.mismatchAt = p.Clock.Now + time.Second
		p.Log.Warn(fmt.Sprintf("a peer refused the connection, and its log says why; it may not speak protocol version %d", wire.Version),
			zap.Stringer("peer", c.address))
	}
}

// refuse tells a port that we have no connection with the epoch that its frame named.
func (p *Port) refuse(l *Link, to wire.PortAddr, epoch uint32) {
	// On a lossless link a refusal is asked for only once, so none may be left out.
	if p.Clock.Read() < p.strayAt && !l.Lossless {
		return
	}
	p.strayAt = p.Clock.Now + strayPause
	route, err := l.port.Dial(uint32(to.LID()), to.Port(), func() {})
	if err != nil {
		return
	}
	defer route.Close()
	nobody := Conn{port: p, link: l, addr: to, session: session{route: route, host: new(HostStats), epoch: epoch}}
	nobody.sendReset()
}

// sendReset says that our epoch is no more. It is sent once: the peer's next frame prompts another.
func (c *Conn) sendReset() {
	if slot := c.anySlot(); slot != nil {
		wire.PutWord(slot[wire.HeaderSize:], c.epoch)
		c.push(slot[:wire.HeaderSize+wire.WordSize], wire.KindReset, 0)
		c.Flush()
	}
}

func (p *Port) onReset(from wire.PortAddr, body []byte) bool {
	epoch, ok := wire.ParseWord(body)
	if !ok {
		return false
	}
	for _, c := range p.open {
		if c.addr == from && (c.state == Established && c.remoteEpoch == epoch || c.state == Dialling && c.epoch == epoch) {
			c.Fail(ErrLost)
			break
		}
	}
	return true
}

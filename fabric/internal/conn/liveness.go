package conn

// The link, never silence, says that a peer is dead. So a peer that is only stopped stays alive.

import (
	"slices"
	"time"

	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

// keepaliveInterval is how often a frame tests a route whose link does not report deaths. The peer's
// module answers if the port is gone.
func (p *Port) keepaliveInterval() time.Duration { return min(time.Second, p.Timeout/4) }

// runTimers does what is due, and schedules the rest.
func (c *Conn) runTimers() {
	clock := c.port.Clock
	if err := c.checkRoute(); err != nil {
		if c.state == Dialling && c.isGone {
			c.explainHangUp()
		}
		c.Fail(err)
		return
	}
	if c.helloAt <= clock.Now {
		c.sayHello()
	}
	if c.acks.at <= clock.Now {
		c.ackSoon()
	}
	if c.keepaliveAt <= clock.Now {
		c.keepaliveAt = clock.Now + c.port.keepaliveInterval()
		c.eachRail(func(rail int) { c.sendAckOn(rail, &wire.Ack{}, 0) })
	}
	if c.sender != nil {
		if c.sender.ProbeAt() <= clock.Now {
			c.probe()
		}
		clock.Schedule(c.sender.ProbeAt())
	}
	clock.Schedule(min(c.helloAt, c.acks.at, c.keepaliveAt))
}

// checkRoute moves frames off the rails that are down, and returns an error if the peer must be given up.
func (c *Conn) checkRoute() error {
	clock := c.port.Clock
	if c.pendingErr != nil {
		return c.pendingErr
	}
	c.followRoute()
	// With no path, word of the peer's end could not have crossed the cables.
	if c.isGone && c.Rails() > 0 {
		if !c.hasFramesWaiting() {
			return ErrLost
		}
		// What it sent before it went is still delivered.
		clock.Schedule(clock.Now + time.Microsecond)
	}
	up := false
	for rail := range c.route.Rails {
		if c.railUp(rail) {
			up = true
		} else if c.sender.Flying(rail) > 0 {
			c.sender.Passed(rail, c.sender.Mark(rail))
			c.owner.Wake()
		}
	}
	switch {
	case up:
		c.downSince = 0
		return nil
	case c.goneRails&c.heardRails != 0, c.goneRails != 0 && c.heardRails == 0:
		// A rail that never had the port says nothing of a peer that others reached.
		return ErrLost
	case c.downSince == 0:
		c.downSince = clock.Now
	case clock.Now-c.downSince >= c.port.Timeout:
		return ErrCableDown
	}
	clock.Schedule(c.downSince + c.port.Timeout)
	if c.route.Update != nil {
		clock.Schedule(clock.Now + routePoll)
	}
	return nil
}

func (c *Conn) hasFramesWaiting() bool {
	return slices.ContainsFunc(c.port.links, func(l *Link) bool {
		return slices.ContainsFunc(l.port.Inboxes(), func(in *link.Inbox) bool { return in.From == c.addr && in.Ready() })
	})
}

// noteGone takes a link's word that the port at the end of a route has closed.
func (c *Conn) noteGone(route *link.Route) {
	if c.route == route {
		c.isGone = true
		c.port.Clock.Schedule(0)
	}
}

// onPortGone takes the module's word that a rail leads to no such port. The port may still be open
// on other rails; if it is not, checkRoute finds that out. Word that may be older than the peer's greeting
// only prompts a keepalive, which asks again.
func (p *Port) onPortGone(l *Link, in *link.Inbox, from wire.PortAddr) {
	for _, c := range p.open {
		if rails := c.railsInto(in); rails != 0 && c.addr == from && c.link == l {
			if !c.isGreeted || c.earlyHellos == 0 {
				c.goneRails |= rails
			}
			c.earlyHellos = max(c.earlyHellos-1, 0)
			c.keepaliveAt = 0
			p.Clock.Schedule(0)
		}
	}
}

package virtual

import (
	"cmp"
	"time"

	"odl/fabric/internal/clock"
)

// channel is a controller's transmit ring and the cable behind it. It keeps the order of its frames,
// loses some, and sends some twice in a row.
type channel struct {
	queue, flying []frame
	// dropping is what is left of a lost burst.
	dropping int
}

// leave sends what the cable has room for. Only now does the controller read a grant's pages.
func (c *channel) leave(m *Modules) {
	const fastestRate, inFlight = 40e9, 8
	n := m.network
	for ; len(c.queue) > 0 && len(c.flying) < inFlight; c.queue = c.queue[1:] {
		f := c.queue[0]
		if g := f.lender; g != nil {
			f.bytes = m.read(g, f.offset, f.size)
			g.lent--
		}
		if n.isInBurst(&c.dropping) || m.happens(n.Faults.Loss) || m.DropsBareFrames && f.lender != nil {
			continue
		}
		f.due = n.Now + n.Faults.Delay
		if len(c.flying) > 0 {
			f.due = max(f.due, c.flying[len(c.flying)-1].due)
		}
		f.due += time.Duration(float64(8*(fetchHeader+len(f.bytes))) / cmp.Or(n.Faults.Rate, fastestRate) * float64(time.Second))
		c.flying = append(c.flying, f)
		if m.happens(n.Faults.Duplicate) {
			c.flying = append(c.flying, f)
		}
	}
}

func (c *channel) deliver(now time.Duration, arrive func(*frame)) {
	for ; c.next() <= now; c.flying = c.flying[1:] {
		arrive(&c.flying[0])
	}
}

func (c *channel) next() time.Duration {
	if len(c.flying) == 0 {
		return clock.Never
	}
	return c.flying[0].due
}

func (c *channel) stop() {
	for i := range c.queue {
		if g := c.queue[i].lender; g != nil {
			g.lent--
		}
	}
	*c = channel{}
}

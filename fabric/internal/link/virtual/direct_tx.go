package virtual

// The sending half of a direct ring. An order is carried out at most once, and never after a later one.

import (
	"time"

	"odl/fabric/internal/wire"
)

const mostOrders = 32

type directSender struct {
	orders []order
	// heard is the number of the latest.
	heard   uint32
	sending channel
}

// order is what the peer has asked for: bytes of a grant, or with none Length markers of padding.
type order struct {
	frame
	grant *grant
}

func (d *directRing) takeOrder(f *frame, g *grant) {
	if int32(f.link-d.heard) <= 0 || len(d.orders) == mostOrders {
		return
	}
	o := order{f.answer(0), g}
	d.heard, o.link = f.link, f.link
	d.orders = append(d.orders, o)
}

// sendNext sends a frame of an order, and reports whether that is over.
func (d *directRing) sendNext(o *order) (isOver bool) {
	f, g, left := frame{bytes: []byte{uint8(o.link)}, eof: markerEOF}, o.grant, o.Length-o.Position
	switch {
	case g == nil && left == 1:
		f.eof, isOver = paddedEOF, true
	case g == nil:
		o.Position++
	case left == 0:
		isOver = true
	case g.hasEnded:
		return true
	default:
		size := min(left, wire.FrameSize)
		f = g.lend(&o.frame, o.SourceOffset+o.Position, size, int(o.Position/wire.FrameSize))
		g.usage.Sent[wire.DirectReceive] += uint64(size)
		o.Position += size
	}
	d.sending.queue = append(d.sending.queue, f)
	return isOver
}

// transmit returns when the ring next has something to do.
func (d *directRing) transmit() time.Duration {
	for d.sending.leave(d.Modules); len(d.orders) > 0 && len(d.sending.queue) < transmitRing; d.sending.leave(d.Modules) {
		if d.sendNext(&d.orders[0]) {
			d.orders = d.orders[1:]
		}
	}
	return min(d.sending.next(), d.chaseAt())
}

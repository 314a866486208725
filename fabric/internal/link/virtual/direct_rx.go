package virtual

// The receiving half of a direct ring. The controller fills its buffers strictly in order, so one lost
// frame shifts all later ones. Hence it holds the pages of one port at a time, a landing counts only if
// each frame up to its marker was the one due, and after any doubt the ring is flushed.

import (
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/wire"
)

const (
	ringLandings = 7
	// A marker ends with markerEOF, but the last of those that pad the ring out with paddedEOF.
	markerEOF, paddedEOF = 2, 3

	firstPatience, lastPatience = 4 * time.Millisecond, 250 * time.Millisecond
)

// directRing is one host's pair of direct rings on a cable.
type directRing struct {
	*lane
	directSender

	waiting []*landing
	// posted holds the receive buffers, of which the controller has filled the first.
	posted []buffer
	filled int
	// landings counts those in the ring, and last is the latest.
	landings int
	last     *landing
	ordered  uint32

	isBroken, isFlushing, isProven bool
	patience, waitingSince         time.Duration
}

// buffer is a page of a sink, or without a grant one of the ring's own for a marker.
type buffer struct {
	grant  *grant
	offset uint32
	// landing, unless nil, ends with this marker.
	landing   *landing
	due, came descriptor
}

// descriptor is what a module learns of a frame. It reads the first byte only from a page of its own.
type descriptor struct {
	size       int
	eof, first uint8
}

func (a *landing) isShort() bool { return a.report.Length < wire.FrameSize }

// queueDirect reports false if the cable has no direct ring that is ready.
func (l *lane) queueDirect(a *landing) bool {
	way := l.orOther()
	switch {
	case !l.HasDirectRings || l.route != nil:
		return false
	case way == nil || !way.direct.isProven:
		l.Setbacks++
		return false
	}
	a.state, way.direct.waiting = inRing, append(way.direct.waiting, a)
	return true
}

func (d *directRing) finish(a *landing, isWhole bool) {
	if isWhole {
		d.count(a, a.report.Length)
	}
	d.close(a)
}

func (d *directRing) postMarker(a *landing) {
	d.posted = append(d.posted, buffer{landing: a, due: descriptor{1, markerEOF, uint8(d.ordered)}})
}

func (d *directRing) waitAfresh() { d.patience, d.waitingSince = firstPatience, d.network.Now }

func (d *directRing) orderPadding(markers int) {
	d.ordered++
	d.waitingSince = d.network.Now
	d.offer(frame{kind: kindPad, FetchBody: wire.FetchBody{Length: uint32(markers)}, link: d.ordered})
}

func (d *directRing) beginFlush() {
	d.isFlushing = true
	d.postMarker(nil)
	d.waitAfresh()
}

func (d *directRing) breakOff() {
	d.isBroken = true
	if !d.isFlushing {
		d.Seen["flush"]++
		d.beginFlush()
		d.orderPadding(1)
	}
}

func (d *directRing) mayJoin(a *landing) bool {
	if d.landings == 0 {
		return true
	}
	if a.grant.port != d.last.grant.port || a.grant.peer != d.last.grant.peer {
		d.Seen["ports take turns"]++
		return false
	}
	return d.landings < ringLandings && !a.isShort() && !d.last.isShort()
}

func (d *directRing) postLandings() {
	for ; len(d.waiting) > 0 && !d.isFlushing && d.mayJoin(d.waiting[0]); d.waiting = d.waiting[1:] {
		d.post(d.waiting[0])
	}
}

func (d *directRing) post(a *landing) {
	f := &a.report
	f.Way = wire.DirectReceive
	if a.grant.hasEnded {
		d.finish(a, false)
		return
	}
	for done := uint32(0); done < f.Length; done += wire.FrameSize {
		due := descriptor{size: int(min(f.Length-done, wire.FrameSize)), eof: bareEOF(int(done / wire.FrameSize))}
		d.posted = append(d.posted, buffer{grant: a.grant, offset: f.SinkOffset + done, due: due})
		a.grant.lent++
	}
	d.ordered++
	d.postMarker(a)
	if d.landings == 0 {
		d.waitAfresh()
	}
	d.landings, d.last = d.landings+1, a
	ask := a.ask()
	ask.link = d.ordered
	d.offer(ask)
}

// fill is the controller's part. It drops a frame that finds no buffer.
func (d *directRing) fill(f *frame) {
	if d.filled == len(d.posted) {
		return
	}
	b := &d.posted[d.filled]
	d.filled++
	b.came = descriptor{size: len(f.bytes), eof: f.eof}
	if b.grant == nil {
		b.came.first = f.bytes[0]
		return
	}
	require(len(f.bytes) <= b.due.size, "a frame overruns its buffer")
	d.write(b.grant, b.offset, f)
}

func (d *directRing) receive() {
	d.other.direct.sending.deliver(d.network.Now, d.fill)
	for ; d.filled > 0; d.filled-- {
		d.takeFrame()
	}
	if d.chaseAt() <= d.network.Now {
		patience := d.patience
		if !d.isFlushing {
			d.beginFlush()
		}
		d.patience = min(2*patience, lastPatience)
		d.orderPadding(1)
	}
}

// chaseAt returns when to ask what has become of the frames that are due.
func (d *directRing) chaseAt() time.Duration {
	if len(d.posted) == 0 {
		return clock.Never
	}
	return d.waitingSince + d.patience
}

func (d *directRing) takeBuffer() buffer {
	b := d.posted[0]
	d.posted = d.posted[1:]
	if b.grant != nil {
		b.grant.lent--
	}
	return b
}

func (d *directRing) takeFrame() {
	b := d.takeBuffer()
	switch {
	case b.grant == nil && b.landing == nil:
	case b.came != b.due:
		d.breakOff()
	case !d.isBroken:
		d.waitAfresh()
	}
	if b.landing != nil {
		d.landings--
		d.finish(b.landing, !d.isBroken)
	}
	switch {
	case !d.isFlushing || b.came.eof != paddedEOF || b.grant == nil && b.came.first != uint8(d.ordered):
	case len(d.posted) > 0:
		d.orderPadding(len(d.posted))
	default:
		d.isFlushing, d.isBroken, d.isProven = false, false, true
	}
	if d.isFlushing && len(d.posted) == 0 {
		d.postMarker(nil)
	}
}

// abandon is for a ring that has stopped.
func (d *directRing) abandon() {
	d.sending.stop()
	for len(d.posted) > 0 {
		if b := d.takeBuffer(); b.landing != nil {
			d.Seen["abandoned landing"]++
			d.finish(b.landing, false)
		}
	}
	for _, a := range d.waiting {
		d.finish(a, false)
	}
}

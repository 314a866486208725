package virtual

// A landing takes its bytes once and in order. The first gap closes it, as the last byte does.

import (
	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

type landingState uint8

const (
	closed landingState = iota
	open
	// inRing says that a direct ring has the landing, and only that may close it.
	inRing
)

// landing is the latest fetch of one slot of a sink.
type landing struct {
	grant *grant
	state landingState
	// report's Position is the next byte that may land.
	report frame
}

var wayNames = [wire.Ways]string{"placed", "direct send", "direct receive"}

func (a *landing) ask() frame {
	ask := a.report
	ask.kind, ask.to = kindAsk, a.grant.peer
	return ask
}

// close reports a landing. For one that is closed, it repeats the report.
func (l *lane) close(a *landing) {
	if a.state != closed && a.grant.hasEnded {
		a.report.Status = wire.FetchRefused
	}
	a.state = closed
	l.send(a.report)
}

func (l *lane) count(a *landing, size uint32) {
	a.report.Position += size
	a.grant.usage.Landed[a.report.Way] += uint64(size)
	l.Seen[wayNames[a.report.Way]]++
}

func (l *lane) land(a *landing, f *frame) {
	l.write(a.grant, a.report.SinkOffset+a.report.Position, f)
	l.count(a, uint32(len(f.bytes)))
}

func (a *landing) suitsDirectRing() bool {
	f := &a.report
	switch {
	case f.Way < wire.DirectReceive || f.Sink.PageOffset(f.SinkOffset) != 0:
		return false
	case a.grant.isDmabuf:
		return a.isShort() || f.Length%wire.FrameSize == 0
	}
	return f.Source.PageOffset(f.SourceOffset) == 0 && f.Length%wire.FrameSize == 0
}

func (l *lane) open(a *landing, f *frame) {
	a.state = open
	isCarried := f.Source == 0
	switch {
	case !a.grant.allows(link.Sink, f.SinkOffset, f.Length), isCarried && len(f.bytes) != int(f.Length):
		a.report.Status = wire.FetchRefused
		l.close(a)
	case !isCarried && a.suitsDirectRing() && l.queueDirect(a):
	case a.grant.isDmabuf:
		a.report.Status = wire.FetchNoWay
		l.close(a)
	case isCarried:
		l.Seen["carried"]++
		a.report.Way = wire.Placed
		l.land(a, f)
		l.close(a)
	default:
		a.report.Way = min(a.report.Way, wire.DirectSend)
		l.send(a.ask())
	}
}

func (l *lane) onFetch(f *frame) {
	g, report := l.find(f.Sink, f), f.answer(wire.KindReport)
	if g == nil {
		report.Status = wire.FetchRefused
		l.send(report)
		return
	}
	switch a := &g.landings[f.Number%wire.FetchSlots]; {
	case f.Number == 0 || f.Number < a.report.Number || a.state == inRing:
	case f.Number != a.report.Number:
		a.grant, a.report = g, report
		l.open(a, f)
	case a.state == open && !g.hasEnded:
		l.send(a.ask())
	default:
		l.close(a)
	}
}

// place takes a frame from a source, and the pieces that it brings. With no bytes, it says that its
// position has been sent up to.
func (l *lane) place(f *frame, pieces []frame) {
	g := l.find(f.Sink, f)
	if g == nil {
		return
	}
	a := &g.landings[f.Number%wire.FetchSlots]
	if f.Number != a.report.Number || a.state == closed {
		return
	}
	if f.Status != wire.FetchOK {
		a.report.Status = f.Status
		if a.state == open {
			l.close(a)
		}
		return
	}
	if a.state != open || f.Position < a.report.Position {
		return
	}
	a.report.IsMarked = a.report.IsMarked || f.IsMarked
	var size uint32
	for i := range pieces {
		size += uint32(len(pieces[i].bytes))
	}
	if f.kind == kindRun {
		a.report.Way = wire.DirectSend
	} else if size > 0 || a.report.Position == 0 {
		a.report.Way = wire.Placed
	}
	if f.Position != a.report.Position || size == 0 || size > a.report.Length-a.report.Position || g.hasEnded {
		l.close(a)
		return
	}
	for i := range pieces {
		l.land(a, &pieces[i])
	}
	if a.report.Position == a.report.Length {
		l.close(a)
	}
}

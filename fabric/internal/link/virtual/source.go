package virtual

// A job's bytes go only once. If it is asked for again, an empty frame behind them shows whether any were lost.

import (
	"slices"

	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

// job is the latest fetch of one slot of a source.
type job struct {
	grant *grant
	// next is the start of its next frame.
	next frame
	// lane is where it is queued, or nil.
	lane *lane
}

func (j *job) dequeue() {
	if j.lane != nil {
		j.lane.jobs = slices.DeleteFunc(j.lane.jobs, func(other *job) bool { return other == j })
		j.lane = nil
	}
}

func (l *lane) onAsk(f *frame) {
	g, answer := l.find(f.Source, f), f.answer(kindPlace)
	switch {
	case g == nil || !g.allows(link.Source, f.SourceOffset, f.Length):
		answer.Status = wire.FetchRefused
		l.send(answer)
	case f.Way == wire.DirectReceive:
		l.direct.takeOrder(f, g)
	default:
		l.queueJob(g, &answer)
	}
}

func (l *lane) queueJob(g *grant, first *frame) {
	j, way := &g.jobs[first.Number%wire.FetchSlots], l.orOther()
	if first.Number < j.next.Number {
		return
	}
	if first.Number > j.next.Number {
		j.grant, j.next = g, *first
	}
	if way == nil || way == j.lane {
		return
	}
	j.dequeue()
	at := len(way.jobs)
	if j.next.Length <= wire.FrameSize {
		at = 0
	}
	j.lane, way.jobs = way, slices.Insert(way.jobs, at, j)
}

// serve sends a run or a frame of a job.
func (l *lane) serve(j *job) {
	f, g := j.next, j.grant
	offset, left := f.SourceOffset+f.Position, f.Length-f.Position
	var size uint32
	switch {
	case g.hasEnded:
		f.Status = wire.FetchRefused
	case f.Way != wire.Placed && l.route == nil && left > 0:
		size = l.sendRun(&f, g, offset, left)
		g.usage.Sent[wire.DirectSend] += uint64(size)
	case g.isDmabuf && left > 0:
		f.Status = wire.FetchNoWay
	default:
		size = min(left, wire.FetchRoom)
		f.bytes = l.read(g, offset, size)
		g.usage.Sent[wire.Placed] += uint64(size)
	}
	if f.kind != kindRun {
		l.offer(f)
	}
	j.next.Position += size
	if size == 0 || size == left {
		j.dequeue()
	}
}

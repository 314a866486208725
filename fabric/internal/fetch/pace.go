package fetch

import (
	"time"

	"odl/fabric/internal/reliable"
	"odl/fabric/internal/wire"
)

// pace is what the reports have taught a queue.
type pace struct {
	// limit is the longest fetch. A lost frame wastes the rest of its fetch, so loss shortens it. The
	// number of slots is fixed, so it is the congestion window too.
	limit uint32
	// way is the last one to ask for. barren counts each way's fetches in a row that brought nothing.
	way    wire.Way
	barren [wire.Ways]int
	// duration is how long a fetch usually takes.
	duration time.Duration
}

func newPace(last wire.Way, hops int) pace {
	p := pace{limit: wire.MaxFetch, way: last, duration: time.Millisecond}
	if hops > 1 {
		// All slots together then stay below what a forwarding host holds without a mark.
		p.limit /= wire.FetchSlots
	}
	return p
}

// patience returns how long to wait for a report. Repeating a fetch costs two short frames.
func (p *pace) patience(repeats int) time.Duration {
	const least, mostDoublings = 100 * time.Microsecond, 12
	return min((2*p.duration+least)<<min(repeats, mostDoublings), reliable.MaxProbeInterval)
}

// learn takes the report of a fetch that was not refused.
func (q *Queue) learn(s *slot, report *wire.FetchBody) {
	const page = wire.FrameSize
	isShort, pages := report.Position < s.fetch.Length, q.limit/page
	q.conn.CountReport(isShort, report.IsMarked)
	// The time of a fetch that was repeated may be mostly our own waiting, and after a loss it surely is.
	start := s.sentAt
	if isShort {
		start = s.lastSentAt
	}
	q.duration += (min(q.clock.Now-start, 2*q.duration) - q.duration) / 8
	switch {
	case isShort:
		pages = min(pages, s.fetch.Length/page/2)
	case report.IsMarked:
		pages -= max(pages/8, 1)
	default:
		pages++
	}
	q.limit = min(max(pages, 1)*page, wire.MaxFetch)
	q.judge(report.Way, report.Position > 0)
}

// isDead reports whether to fail a transfer that has no other way. Even the heaviest loss does not last so long.
func (p *pace) isDead(way wire.Way) bool { return p.barren[way] >= 1024 }

// judge gives up a way that never works, as on a controller that drops bare frames.
func (q *Queue) judge(way wire.Way, hasWorked bool) {
	const hopeless = 64
	q.barren[way]++
	if hasWorked {
		q.barren[way] = 0
	}
	if q.barren[way] >= hopeless && way > wire.Placed && way <= q.way {
		q.way = way - 1
		q.owner.GaveUp(way)
	}
}

package fetch

// Which part of which transfer a free slot takes, and when a transfer ends.

import (
	"slices"
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/conn"
	"odl/fabric/internal/wire"
)

// Owner is the user of a Queue.
type Owner interface {
	// Wake asks for calls to Step.
	Wake()
	// Ended reports a transfer, which the queue has forgotten.
	Ended(*Transfer)
	// GaveUp says that a way keeps failing, and is no longer taken.
	GaveUp(wire.Way)
}

// Queue holds the transfers that we conduct with one peer.
type Queue struct {
	conn  *conn.Conn
	clock *clock.Clock
	table *Table
	owner Owner

	// streams holds those that are not empty, and turn is the next to be served.
	streams []*Stream
	turn    int
	slots   [wire.FetchSlots]slot
	timer   clock.Timer
	pace
}

// NewQueue returns a queue for an established connection, which takes no way after last.
func NewQueue(c *conn.Conn, now *clock.Clock, table *Table, owner Owner, last wire.Way) *Queue {
	q := &Queue{conn: c, clock: now, table: table, owner: owner, pace: newPace(last, c.Hops())}
	q.timer.Expire = q.repeatOverdue
	for i := range q.slots {
		q.slots[i].queue, q.slots[i].index = q, uint64(i)
	}
	return q
}

// Add starts a transfer.
func (q *Queue) Add(s *Stream, t *Transfer) {
	t.stream, t.next, t.busy, t.Status = s, 0, 0, wire.FetchOK
	if s.IsEmpty() {
		q.streams = append(q.streams, s)
	} else if last := s.transfers[len(s.transfers)-1]; last.IsWrite {
		t.Status = last.Status
	}
	s.transfers = append(s.transfers, t)
	q.owner.Wake()
}

// Cancel forgets a transfer. Its fetches may still be open, so the caller revokes its grant.
func (q *Queue) Cancel(t *Transfer) {
	for i := range q.slots {
		if s := &q.slots[i]; s.transfer == t {
			s.free()
		}
	}
	q.remove(t)
	q.owner.Wake()
}

// Close stops the queue, which must be empty.
func (q *Queue) Close() { q.clock.Stop(&q.timer) }

func (q *Queue) remove(t *Transfer) {
	s := t.stream
	at := slices.Index(s.transfers, t)
	s.transfers = slices.Delete(s.transfers, at, at+1)
	if s.IsEmpty() {
		q.streams = slices.DeleteFunc(q.streams, func(other *Stream) bool { return other == s })
	}
}

// Step sends one fetch. It reports whether one was due, and whether there was room for it.
func (q *Queue) Step() (wasDue, sent bool) {
	var free, behind *slot
	idle := 0
	for i := range q.slots {
		switch s := &q.slots[i]; {
		case s.isDue:
			return true, s.send()
		case s.transfer == nil:
			free, idle = s, idle+1
		case s.hasRest():
			behind = s
		}
	}
	if behind != nil && idle > 1 {
		free.takeRest(behind)
		return true, free.send()
	}
	for range min(idle, 1) * len(q.streams) {
		q.turn = (q.turn + 1) % len(q.streams)
		// The last slot is kept for short transfers.
		if t, end := q.nextPart(q.streams[q.turn]); t != nil && (idle > 1 || t.IsShort) {
			free.take(t, end)
			return true, free.send()
		}
	}
	return false, false
}

// nextPart returns the transfer of a stream whose bytes from its next on may start, and where they end.
func (q *Queue) nextPart(s *Stream) (*Transfer, uint32) {
	for i, t := range s.transfers {
		switch tail := t.tailStart(); {
		case t.Status != wire.FetchOK:
		case t.next < tail:
			end := t.next + t.cut(t.next, tail, q.limit)
			if t.IsWrite && q.wouldOvertake(t, end, s.transfers[:i]) {
				return nil, 0
			}
			return t, end
		case t.next < t.Length && i == 0 && t.busy == 0:
			return t, t.Length
		}
	}
	return nil, 0
}

// wouldOvertake reports whether a write's next bytes overlap any of earlier ones that have yet to land.
func (q *Queue) wouldOvertake(t *Transfer, end uint32, earlier []*Transfer) bool {
	for i := range q.slots {
		s := &q.slots[i]
		if other := s.transfer; other != nil && other != t && other.stream == t.stream && t.overlaps(t.next, end, other, s.offset, s.end) {
			return true
		}
	}
	return slices.ContainsFunc(earlier, func(other *Transfer) bool {
		return other.next < other.Length && t.overlaps(t.next, end, other, other.next, other.Length)
	})
}

// fail stops a transfer, and the writes behind a write.
func (t *Transfer) fail(status wire.FetchStatus) {
	all := t.stream.transfers
	for _, other := range all[slices.Index(all, t):] {
		if other.Status == wire.FetchOK && (other == t || t.IsWrite) {
			other.Status = status
		}
	}
}

// endTransfers reports those at the front of a stream that are over.
func (q *Queue) endTransfers(s *Stream) {
	for !s.IsEmpty() && s.transfers[0].isOver() {
		t := s.transfers[0]
		q.remove(t)
		q.owner.Ended(t)
	}
}

func (q *Queue) repeatOverdue() {
	next := clock.Never
	for i := range q.slots {
		switch s := &q.slots[i]; {
		case s.transfer == nil || s.isDue:
		case s.repeatAt <= q.clock.Now:
			s.isDue, s.repeats = true, s.repeats+1
			q.owner.Wake()
		default:
			next = min(next, s.repeatAt)
		}
	}
	q.repeatBy(next)
}

func (q *Queue) repeatBy(at time.Duration) {
	if at != clock.Never && (!q.timer.IsRunning() || at < q.timer.Due()) {
		q.clock.Start(&q.timer, at)
	}
}

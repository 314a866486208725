package fetch

// One fetch, from its frame to its report.

import (
	"time"

	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

// Table finds the fetch that a report is for, among all of an endpoint's. The zero value is empty.
type Table struct {
	open map[uint64]*slot
	// count makes each number higher than all before it.
	count uint64
}

// slot has one range of a transfer until all of that has landed, and fetches it a part at a time.
type slot struct {
	queue *Queue
	index uint64
	// transfer is nil in a free slot. offset is the range's first byte that has not landed.
	transfer    *Transfer
	offset, end uint32

	// lostPages counts the fetches in a row that were of one page, and brought nothing.
	lostPages int

	fetch wire.FetchBody
	// isDue says that the fetch is to be sent, for the first time or again.
	isDue                        bool
	repeats, rail                int
	sentAt, lastSentAt, repeatAt time.Duration
}

func (s *slot) take(t *Transfer, end uint32) {
	s.transfer, s.offset, s.end, s.lostPages = t, t.next, end, 0
	t.next = end
	t.busy++
	s.begin()
}

// hasRest reports whether loss has left a part of the range that could be fetched beside the open fetch.
func (s *slot) hasRest() bool {
	t := s.transfer
	return s.offset+s.fetch.Length < s.end && s.offset < t.tailStart() && t.Status == wire.FetchOK
}

func (s *slot) takeRest(other *slot) {
	s.transfer, s.offset, s.end, s.lostPages = other.transfer, other.offset+other.fetch.Length, other.end, other.lostPages
	other.end = s.offset
	s.transfer.busy++
	s.begin()
}

// avoidsRing reports whether the rest of the range leaves the direct ring. Each loss there costs a flush,
// which under heavy loss takes seconds.
func (s *slot) avoidsRing() bool { return s.lostPages >= 3 }

func (s *slot) free() {
	delete(s.queue.table.open, s.fetch.Number)
	s.transfer.busy--
	s.transfer, s.isDue = nil, false
}

// begin makes the fetch for the next part of the range.
func (s *slot) begin() {
	q, t, table := s.queue, s.transfer, s.queue.table
	if table.open == nil {
		table.open = map[uint64]*slot{}
	}
	delete(table.open, s.fetch.Number)
	table.count++
	s.fetch = wire.FetchBody{
		Sink: t.Sink.Handle, SinkOffset: t.Sink.Offset + s.offset, Source: t.Source.Handle, SourceOffset: t.Source.Offset + s.offset,
		Number: table.count*wire.FetchSlots + s.index, Length: t.cut(s.offset, s.end, q.limit), Way: q.way,
	}
	if t.NeedsDMA {
		s.fetch.Way = wire.DirectReceive
	} else if s.avoidsRing() {
		s.fetch.Way = min(s.fetch.Way, wire.DirectSend)
	}
	if s.offset >= t.tailStart() {
		// Until a direct receive is over, its pages may hold other bytes.
		s.fetch.Way = min(s.fetch.Way, wire.DirectSend)
		if t.Bytes != nil && s.fetch.Length <= wire.FetchRoom {
			s.fetch.Source = 0
		}
	}
	table.open[s.fetch.Number] = s
	s.isDue, s.repeats, s.rail = true, 0, -1
}

// room returns a ring's slot on the rail that has the fewest bytes on their way. A fetch is repeated
// behind its bytes, on its own rail, unless that seems dead.
func (s *slot) room() []byte {
	const triesOnOneRail = 4
	c := s.queue.conn
	rails, first := c.Rails(), s.rail
	switch {
	case first < 0:
		var load [link.MaxRails]uint32
		for i := range s.queue.slots {
			if other := &s.queue.slots[i]; other.transfer != nil && other.rail >= 0 {
				load[other.rail] += other.fetch.Length
			}
		}
		first = 0
		for rail := range rails {
			if load[rail] < load[first] {
				first = rail
			}
		}
	case s.repeats >= triesOnOneRail:
		first++
	}
	for i := range rails {
		if room := c.FetchSlot((first + i) % rails); room != nil {
			s.rail = (first + i) % rails
			return room
		}
	}
	c.AwaitRail()
	return nil
}

func (s *slot) send() bool {
	const start = wire.LinkSize + wire.FetchSize
	q, t, frame := s.queue, s.transfer, s.room()
	if frame == nil {
		return false
	}
	s.fetch.Put(frame[wire.LinkSize:])
	size := 0
	// If the memory is gone, the fetch goes without. It is then refused, unless it has landed already.
	if s.fetch.Source == 0 {
		t.Guard.Touch(func() { size = copy(frame[start:], t.Bytes[s.offset:][:s.fetch.Length]) })
	}
	q.conn.SendFetch(frame[:start+size], t.ToPeer)
	if s.repeats == 0 {
		s.sentAt = q.clock.Now
	}
	s.isDue, s.lastSentAt, s.repeatAt = false, q.clock.Now, q.clock.Now+q.patience(s.repeats)
	q.repeatBy(s.repeatAt)
	return true
}

// OnReport takes a module's report. It returns false if that makes no sense.
func (table *Table) OnReport(from wire.PortAddr, body []byte) bool {
	var report wire.FetchBody
	if _, ok := report.Parse(body); !ok {
		return false
	}
	s := table.open[report.Number]
	if s == nil {
		// A fetch that was repeated may be reported twice.
		return true
	}
	q, t := s.queue, s.transfer
	if !q.conn.IsFrom(from, t.ToPeer) || report.Sink != s.fetch.Sink || report.Position > s.fetch.Length || report.Way >= wire.Ways {
		return false
	}
	switch {
	case report.Status == wire.FetchOK:
		q.learn(s, &report)
		s.offset += report.Position
		if report.Position == 0 && s.fetch.Length <= wire.FrameSize {
			s.lostPages++
		} else if !s.avoidsRing() {
			s.lostPages = 0
		}
		if t.NeedsDMA && q.isDead(report.Way) {
			t.fail(wire.FetchNoWay)
		}
	case report.Status == wire.FetchNoWay && s.fetch.Way < wire.DirectReceive && s.offset < t.tailStart():
		// The peer's end is a dma-buf.
		t.NeedsDMA = true
	default:
		t.fail(report.Status)
	}
	if s.offset < s.end && t.Status == wire.FetchOK {
		s.begin()
	} else {
		s.free()
	}
	q.owner.Wake()
	q.endTransfers(t.stream)
	return true
}

package fabric

// While a peer is stalled for credit its messages wait there, parked, and a receive may need one
// that is behind a million others. So we ask: Seek carries a receive's pattern, and Found describes
// the oldest parked message that fits. The receive pulls it, unless an older receive accepts it too;
// then that one asks first. Matching thus keeps MPI's order, and nothing is stored.
//
// Each receive asks once. A message that is parked later comes with a Hint of its tag, and the
// receive that accepts that tag asks again. One Seek is out at a time, and a grant ends the search.

import (
	"iter"
	"maps"
	"slices"
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/match"
	"odl/fabric/internal/wire"
)

const (
	anyTag = ^uint64(0)
	// spareQuestions is how far the questions may grow before we start again from the receives.
	spareQuestions = 4096
	// maxProbes bounds the patterns that are remembered for Peek.
	maxProbes = 1024
	// A receiver that is draining its buffer stalls a sender again and again, each time briefly. So with
	// more than shortScan receives, a stall must last scanDelay for each before we look at them all.
	shortScan = 64
	scanDelay = time.Microsecond
)

// stall is the receiver's state for a peer that waits for credit.
type stall struct {
	// need is the cost of the peer's next message.
	need int

	questions []question
	// scanAt, unless it is clock.Never, is when the receives that are older than the stall will ask.
	scanAt time.Duration
	// rescanAbove is the count of questions at which they are replaced by one for each receive.
	rescanAbove int
	// asking says that a Seek with the pattern asked is out, for the question current.
	asking  bool
	asked   wire.Seek
	current question
	// outdated says that a message was claimed after that Seek, whose answer may still show it.
	outdated bool
	// probes holds what was found for the patterns that Peek has missed. An empty RTS is still to come.
	probes map[wire.Seek]wire.RTS

	// waitingAt is when to say Waiting next. probed and activity show what the program did since.
	waitingAt time.Duration
	probed    bool
	activity  activity
}

// question is a reason to send a Seek: a receive's id, or else a hinted tag or a probe's pattern.
type question struct {
	receive uint64
	pattern wire.Seek
	isProbe bool
}

func patternOf[T any](flags Flags, entry *match.Entry[T]) wire.Seek {
	return wire.Seek{Flags: wire.Flags(flags & Tagged), Tag: entry.Tag &^ entry.Ignore, Ignore: entry.Ignore}
}

// isSource reports whether a receive that names this source accepts the peer's messages.
func (p *Peer) isSource(source uint32) bool { return source == match.AnySource || source == p.source }

// receivesFor visits the receives that could take a message from the peer.
func (p *Peer) receivesFor() iter.Seq[*receive] {
	return func(yield func(*receive) bool) {
		for _, table := range p.endpoint.posted.both() {
			for r := range table.Receives() {
				if p.isSource(r.entry.Source) && !yield(r) {
					return
				}
			}
		}
	}
}

// receiveFor returns the oldest receive that accepts a tag from the peer, or nil.
func (p *Peer) receiveFor(flags wire.Flags, tag uint64) *receive {
	if found := p.endpoint.posted.of(Flags(flags)).FindReceive(p.source, matchTag(Flags(flags), tag)); found != nil {
		return found.Value
	}
	return nil
}

func (p *Peer) beginStall(need int) {
	e := p.endpoint
	p.stall = &stall{
		need: need, probes: map[wire.Seek]wire.RTS{}, waitingAt: e.clock.Read() + waitingInterval, activity: p.activity(),
	}
	e.clock.Schedule(p.stall.waitingAt)
	p.stall.scanAt, p.stall.rescanAbove = e.clock.Now, spareQuestions
	if receives := e.posted.tagged.CountReceives() + e.posted.untagged.CountReceives(); receives > shortScan {
		p.stall.scanAt += time.Duration(receives) * scanDelay
	}
	p.scanWhenDue()
}

func (p *Peer) scanWhenDue() {
	e, s := p.endpoint, p.stall
	if s.scanAt <= e.clock.Now {
		p.rescan()
		p.seekNext()
	}
	e.clock.Schedule(s.scanAt)
}

// rescan replaces the questions, but those of probes, with one for each receive.
func (p *Peer) rescan() {
	s := p.stall
	s.questions = slices.DeleteFunc(s.questions, func(q question) bool { return !q.isProbe })
	for r := range p.receivesFor() {
		s.questions = append(s.questions, question{receive: r.id})
	}
	s.scanAt, s.rescanAbove = clock.Never, 2*len(s.questions)+spareQuestions
}

func (p *Peer) ask(q question) {
	s := p.stall
	s.questions = append(s.questions, q)
	if len(s.questions) > s.rescanAbove {
		p.rescan()
	}
	p.seekNext()
}

// seekFor asks the stalled peers for a new receive's message.
func (e *Endpoint) seekFor(r *receive) {
	for _, p := range e.budget.stalled {
		if p.isSource(r.entry.Source) {
			p.ask(question{receive: r.id})
		}
	}
}

func (p *Peer) onHint(body []byte) bool {
	var hint wire.Seek
	if !hint.Parse(body) {
		return false
	}
	if p.stall != nil && p.receiveFor(hint.Flags, hint.Tag) != nil {
		p.ask(question{pattern: hint})
	}
	return true
}

// seekNext sends a Seek for the first question that still has a receive, unless one is out.
func (p *Peer) seekNext() {
	for s := p.stall; !s.asking && len(s.questions) > 0; s.questions = s.questions[1:] {
		s.current = s.questions[0]
		p.seekCurrent()
	}
}

func (p *Peer) seekCurrent() {
	var r *receive
	switch q := &p.stall.current; {
	case q.isProbe:
		p.seek(q.pattern)
	case q.receive != 0:
		r = p.endpoint.receives.Find(q.receive)
	default:
		r = p.receiveFor(q.pattern.Flags, q.pattern.Tag)
	}
	if r != nil && !r.isMatched && !r.multi.isUsedUp {
		p.seek(patternOf(r.flags, &r.entry))
	}
}

func (p *Peer) seek(pattern wire.Seek) {
	p.stall.asking, p.stall.asked, p.stall.outdated = true, pattern, false
	pattern.Put(p.addControl(wire.KindSeek, wire.SeekSize))
}

func (p *Peer) onFound(body []byte) bool {
	var found wire.RTS
	if !found.Parse(body) {
		return false
	}
	s := p.stall
	if s == nil {
		// A grant has crossed it, so the message comes by itself.
		return true
	}
	if !s.asking {
		return false
	}
	s.asking = false
	switch r, q := p.receiveFor(found.Flags, found.Tag), &s.current; {
	case s.outdated:
		p.seekCurrent()
	case found.Source == 0:
		if q.isProbe {
			delete(s.probes, q.pattern)
		}
	case r != nil && patternOf(r.flags, &r.entry) != s.asked:
		// That receive has the first claim to this message, but may accept an older one.
		p.seek(patternOf(r.flags, &r.entry))
	case r != nil:
		s.forget(found.Source)
		if found.Address != 0 && p.conn.Grants() != nil {
			// A pull by grants sends its CTS last. Until one comes, new credit would send the message again.
			p.sendCTS(wire.CTS{Source: found.Source})
		}
		envelope := p.envelopeOfRTS(&found)
		p.pull(p.endpoint.matchPosted(&envelope), found.Source, found.Address)
		p.seekCurrent()
	case q.isProbe && q.pattern == s.asked:
		s.probes[q.pattern] = found
	default:
		p.seekCurrent()
	}
	p.seekNext()
	return true
}

// forget drops what probes have found of a message that is being taken.
func (s *stall) forget(source uint64) {
	maps.DeleteFunc(s.probes, func(_ wire.Seek, found wire.RTS) bool { return found.Source == source })
}

// findParked returns the peer's oldest parked message that fits a pattern, if that is known. If not, it
// asks, so that a later call knows.
func (p *Peer) findParked(pattern wire.Seek) (wire.RTS, bool) {
	s := p.stall
	s.probed = true
	found, known := s.probes[pattern]
	if known {
		return found, found.Source != 0 && p.receiveFor(found.Flags, found.Tag) == nil
	}
	if len(s.probes) >= maxProbes {
		maps.DeleteFunc(s.probes, func(_ wire.Seek, found wire.RTS) bool { return found.Source != 0 })
	}
	if len(s.probes) < maxProbes {
		s.probes[pattern] = wire.RTS{}
		p.ask(question{pattern: pattern, isProbe: true})
	}
	return wire.RTS{}, false
}

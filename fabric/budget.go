package fabric

// An endpoint's unexpected messages and held injects share one budget, ODL_BUFFER_LIMIT.
//
// A peer pays for each message with credit, at what storing it would cost, and credit that is out
// counts as used. We top it up as messages arrive, so a peer notices nothing until the budget is
// short. Then its messages wait at their sender (park.go), and we fetch from there the ones that
// receives ask for (seek.go).

import (
	"slices"

	"odl/fabric/internal/wire"
)

const (
	// maxCredit is the most that a peer holds.
	maxCredit = 1 << 20
	// lightLoad is how much a peer may have stored here, and still draw on the reserve.
	lightLoad = 64 << 10
)

type budget struct {
	limit int
	// used is the cost of the stored messages, plus the credit that peers hold.
	used int
	// stored is the first part of that.
	stored int
	// injected is the cost of the held injects, of which overdraft is beyond the limit.
	injected, overdraft int
	// beforeOverdraft is what they cost when that began. It stays theirs, and is not granted to peers.
	beforeOverdraft int
	// stalled holds the peers that wait for credit, longest first.
	stalled []*Peer
	// turns counts those that have got it.
	turns uint64
}

// injectShare is kept for injects, so that a full endpoint can still send.
func (b *budget) injectShare() int { return b.limit / 32 }

// reserve is kept for peers with a light load, so that one flood does not slow everybody.
func (b *budget) reserve() int { return b.limit / 128 }

// smallCredit is what a peer keeps when the budget is short.
func (b *budget) smallCredit() int { return min(b.limit>>14, lightLoad/2) }

// batch is the least that is worth giving a stalled peer.
func (b *budget) batch() int { return min(b.limit/512, maxCredit) }

// free returns what is left outside the reserve. It is negative while the reserve is in use.
func (b *budget) free() int {
	return b.limit - b.used - b.reserve() - max(b.injected-b.overdraft, min(b.injected, b.beforeOverdraft), b.injectShare())
}

// creditGrant is the receiver's account of the credit that one connection holds.
type creditGrant struct {
	// credit is what we have granted and the peer's messages have not used. unsent of it is in
	// Credit frames that have not left, so the peer cannot know of it.
	credit, unsent uint32
	// window is what credit is topped up to, once it falls below lowWater.
	window, lowWater uint32
	// recalled says that a Recall has had no answer yet.
	recalled bool
}

func (g *creditGrant) setWindow(window int) {
	g.window, g.lowWater = uint32(window), uint32(window-window/8)
}

// fairWindow leaves half of the budget for messages, however many peers there are.
func (e *Endpoint) fairWindow() int { return min(maxCredit, e.budget.limit/2/max(len(e.connected), 8)) }

// affordable returns the most that the peer could be granted now.
func (p *Peer) affordable() int {
	b := &p.endpoint.budget
	return max(b.free(), min(b.free()+b.reserve(), lightLoad-p.stored-int(p.grant.credit)), 0)
}

// grantFirst returns the credit that a new connection starts with.
func (p *Peer) grantFirst() uint32 {
	e := p.endpoint
	bytes := min(e.fairWindow(), max(e.budget.free()/4, e.budget.smallCredit()), p.affordable())
	p.grant.credit = uint32(bytes)
	p.grant.setWindow(bytes)
	e.budget.used += bytes
	return p.grant.credit
}

func (p *Peer) grantMore(bytes int) {
	p.grant.credit += uint32(bytes)
	p.grant.unsent += uint32(bytes)
	p.endpoint.budget.used += bytes
	p.sendWord(wire.KindCredit, uint32(bytes))
}

// debit takes credit back, and reports false if the peer cannot have had that much.
func (p *Peer) debit(bytes uint32) bool {
	if bytes > p.grant.credit-p.grant.unsent {
		return false
	}
	p.grant.credit -= bytes
	p.endpoint.budget.used -= int(bytes)
	return true
}

// topUp is called after each message, once it is received or stored.
func (p *Peer) topUp() {
	if p.grant.credit < p.grant.lowWater {
		p.refill()
	}
}

func (p *Peer) refill() {
	g := &p.grant
	g.setWindow(min(int(g.window), p.endpoint.fairWindow()))
	switch bytes := int(g.window) - int(g.credit); {
	case g.credit >= g.lowWater:
	case bytes <= p.affordable():
		p.grantMore(bytes)
	default:
		// The peer says when it has run out.
		g.lowWater = 0
	}
}

// hold counts a message that is stored, until giveBack.
func (p *Peer) hold(cost uint32) {
	p.stored += int(cost)
	p.endpoint.budget.stored += int(cost)
	p.endpoint.budget.used += int(cost)
}

func (p *Peer) giveBack(cost uint32) {
	p.stored -= int(cost)
	p.endpoint.budget.stored -= int(cost)
	p.endpoint.budget.used -= int(cost)
}

func (p *Peer) onReturn(body []byte) bool {
	var returned wire.Return
	if !returned.Parse(body) || returned.Need > costOfMessage(eagerLimit) || !p.debit(returned.Bytes) {
		return false
	}
	if returned.Need == 0 {
		p.grant.recalled = false
		return true
	}
	if p.stall != nil {
		return false
	}
	// If credit is left, it is on its way to the peer, which will ask again if that is too little.
	e, need := p.endpoint, int(returned.Need)
	if p.grant.credit == 0 && !p.satisfy(need, len(e.budget.stalled) == 0) {
		e.budget.stalled = append(e.budget.stalled, p)
		e.recallCredit()
		p.beginStall(need)
	}
	return true
}

// satisfy grants credit to a peer that has none, if there is enough for its next message. Out of
// turn, only a peer with a light load gets any, and little.
func (p *Peer) satisfy(need int, inTurn bool) bool {
	e := p.endpoint
	b := &e.budget
	bytes := max(need, b.smallCredit())
	switch free := b.free(); {
	case e.closing:
		// Its messages are dropped as they come.
		bytes = maxCredit
	case inTurn && free >= need:
		bytes = max(need, min(e.fairWindow(), max(free/4, b.batch()), free))
	case p.stored+bytes > lightLoad || bytes > p.affordable():
		return false
	}
	p.grant.setWindow(bytes)
	p.grantMore(bytes)
	return true
}

// relieve gives what has become free to the stalled peers.
func (e *Endpoint) relieve() {
	for b := &e.budget; len(b.stalled) > 0; {
		p := b.stalled[0]
		if !e.closing && b.free() < b.batch() || !p.satisfy(p.stall.need, true) {
			return
		}
		p.stall, b.stalled = nil, b.stalled[1:]
		b.turns++
	}
}

// recallCredit asks the peers for the credit that they are not using.
func (e *Endpoint) recallCredit() {
	keep := e.budget.smallCredit()
	for _, p := range e.connected {
		if g := &p.grant; int(g.credit) > keep && !g.recalled {
			g.recalled = true
			g.setWindow(keep)
			p.sendWord(wire.KindRecall, uint32(keep))
		}
	}
}

// revokeCredit is for a connection that has ended.
func (p *Peer) revokeCredit() {
	b := &p.endpoint.budget
	b.used -= int(p.grant.credit)
	if p.stall != nil {
		b.stalled = slices.DeleteFunc(b.stalled, func(other *Peer) bool { return other == p })
	}
	p.grant, p.stall = creditGrant{}, nil
}

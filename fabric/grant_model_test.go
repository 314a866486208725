package fabric

// What the simulation adds where hosts have modules. The thresholds are low, so the ordinary operations
// of model_test.go travel by grants too. Beyond their bytes, it checks that a module writes only to a
// buffer whose operation is open or to an open region, that no grant outlasts either, that a write's
// last word lands last and once, and that a failed grant is never an error for memory that can be copied.

import (
	"bytes"
	"slices"

	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

// longestGranted is more than one fetch can hold.
const longestGranted = wire.MaxFetch + 40_000

// grantEvents must each occur in some schedule.
var grantEvents = []string{
	"placed", "direct send", "direct receive", "carried", "broken run", "flush", "ports take turns", "abandoned landing",
	"pin refused", "pin limit", "lapse", "held", "revocation waits", "leased", "opaque", "aborted", "closed under an operation",
}

func (r *run) addGrants(seen map[string]int) {
	random, m := r.Random, r.AddModules()
	r.policy = grantPolicy{
		from: choose[uint64](random, 5000, 5000, 12_000, 40_000), way: min(wire.Way(random.IntN(5)), wire.DirectReceive),
		leaseWindow: choose[uint64](random, 16<<10, 1<<20, 1<<20), leaseBudget: choose[uint64](random, 0, 128<<10, 8<<20, 8<<20),
	}
	r.pageOffset = choose(random, 0, 0, 16, wire.FrameSize-8)
	m.HasDirectRings, m.PinLimit = random.IntN(4) != 0, choose(random, 0, 0, 0, 200_000)
	m.Refusal, m.Lapse = choose(random, 0, 0, 0.2), choose(random, 0, 0, 0.002, 0.05)
	r.sharesHosts = r.Cluster == nil && random.IntN(4) != 0
	m.Seen, m.Landed = seen, r.checkLanding
}

// take returns a buffer for an operation or a region.
func (r *run) take(size int) []byte {
	if r.Modules != nil && r.Random.IntN(8) != 0 {
		r.Memory.Align(r.pageOffset)
	}
	return r.Memory.Take(size)
}

func (r *run) clone(b []byte) []byte { return append(r.take(len(b))[:0], b...) }

func (r *run) checkLanding(port wire.PortAddr, memory []byte) {
	a := r.actors[slices.IndexFunc(r.actors, func(a *actor) bool { return a.address.internal().PortAddr() == port })]
	for _, buffers := range [...]map[uint64][]byte{a.writable, a.lent} {
		for _, b := range buffers {
			if offset := mr.Address(memory) - mr.Address(b); offset < uint64(len(b)) && len(memory) <= len(b[offset:]) {
				r.pollMailboxes()
				return
			}
		}
	}
	r.check(false, "%d bytes have landed in memory that is the program's", len(memory))
}

// takeBack is called at an operation's completion.
func (a *actor) takeBack(context uint64) {
	buffer := a.lent[context]
	// A restart parts a read from the message that follows it into the same region.
	mayBeRead := a.run.restarted && a.readable.Overlaps(buffer)
	a.run.check(mayBeRead || !a.run.portOf(a.Endpoint).Reaches(buffer), "a grant outlasts its operation")
	delete(a.lent, context)
}

func (a *actor) checkGrantsEnded() {
	t, pinned := &a.grants, a.run.portOf(a.Endpoint).Grants()
	a.run.check(a.run.restarted || t.transfers.Len() == 0 && t.all.Len() == len(t.leases.all) && pinned == t.all.Len(),
		"%d transfers and %d grants are left, %d in the module, for %d leases", t.transfers.Len(), t.all.Len(), pinned, len(t.leases.all))
}

func (r *run) advanceSome() {
	for range r.Random.IntN(choose(r.Random, 4, 20, 100)) {
		r.advance()
	}
}

func (p *pairing) actOnGrants() {
	r, flow := p.run, p.run.Random.IntN(2)
	switch choice := r.Random.IntN(20); {
	case choice < 1:
		r.Modules.Relogin()
	case choice < 3:
		// Nothing arrives between the two calls, so the only effect is that the leases are withdrawn.
		attr := p.qp.attr
		p.qp.SetAttr(QPAttr{})
		p.qp.SetAttr(attr)
	case choice < 9:
		p.accessInBurst(flow)
	case r.restarted:
	case choice < 12:
		p.postToMailboxes(flow)
	case choice < 15:
		p.closeUnderAccess()
	case choice < 17:
		p.abortQueuePair()
	default:
		p.moveOpaque()
	}
}

// askForLease has the other offer a region at once, perhaps as its progress thread would after short operations.
func (p *pairing) askForLease(flow int, key uint64, length int) {
	r, owner := p.run, p.reverse()
	s := [...]*responder{&owner.other.responder, &owner.qp.responder}[flow]
	if r.restarted || !owner.other.isEstablished() || r.Random.IntN(4) == 0 {
		return
	}
	s.offerLease(&owner.domain.Lookup(key).memory, wire.Lease{Key: key, Length: uint64(length), ForShort: r.Random.IntN(2) == 0})
	r.advanceSome()
	if r.Random.IntN(4) != 0 {
		r.until("a lease does not arrive", func() bool {
			isHeld := slices.ContainsFunc(p.other.leases, func(l *heldLease) bool { return l.Key == key })
			return isHeld || !slices.ContainsFunc(owner.grants.leases.all, func(l *lease) bool { return l.Key == key && l.responder == s })
		})
		r.until("a send queue does not empty", func() bool {
			q := [...]*sendQueue{&p.other.main, &p.qp.sends}[flow]
			// A queue pair's sends wait for their receives.
			return q.await.IsEmpty() || flow == 1 && p.reverse().unreceived(qpStream)
		})
	}
}

// accessInBurst posts writes that overlap, and reads, with no pause between them.
func (p *pairing) accessInBurst(flow int) {
	random := p.run.Random
	p.askForLease(flow, areaKey(p.index, flow), areaSize)
	for range 1 + random.IntN(3) {
		access := choose(random, p.writeOf, p.writeOf, p.read)
		for range 1 + random.IntN(4) {
			access(flow, choose(random, p.size(), longest/2, random.IntN(longest)))
		}
	}
	p.run.advanceSome()
	if p.other.main.leased.lease != nil || p.qp.sends.leased.lease != nil {
		p.run.Modules.Seen["leased"]++
	}
}

// expose registers memory that peers may read and write.
func (a *actor) expose(memory []byte) *Region {
	a.run.keys++
	region, err := a.domain.Register(RegionConfig{Memory: one(memory), Access: patient.Access, Key: a.run.keys})
	a.run.check(err == nil, "register: %v", err)
	a.writable[a.run.keys] = memory
	return region
}

// closeRegion is Region.Close for an endpoint that the process does not list.
func (a *actor) closeRegion(region *Region) {
	region.Close()
	a.forgetRegion(&region.memory)
	delete(a.writable, region.Key())
	a.run.check(!a.run.portOf(a.Endpoint).Reaches(region.memory.Memory[0]), "a grant outlasts its region")
}

// reuse fills memory that is the program's again, and checks in the end that nothing has changed it.
func (r *run) reuse(memory []byte) {
	clear(memory)
	r.lastChecks = append(r.lastChecks, func() {
		r.check(bytes.Count(memory, []byte{0}) == len(memory), "memory was written after the program had it back")
	})
}

func (r *run) longSize() int {
	if r.Random.IntN(4) == 0 {
		return (1 + r.Random.IntN(8)) * wire.FrameSize
	}
	return 8 + r.Random.IntN(choose(r.Random, 6000, longest, longest, 100_000, 100_000, longestGranted-8))
}

// mailbox is memory whose owner spins on the last word of a write, and then takes the bytes out.
type mailbox struct {
	memory, want []byte
	// before is the mailbox of the previous write, or stands for a message.
	before  *mailbox
	isTaken bool
}

func (r *run) pollMailboxes() {
	r.mailboxes = slices.DeleteFunc(r.mailboxes, func(m *mailbox) bool {
		last := len(m.want) - 8
		for i, b := range m.memory[last:] {
			if b != 0 && b != m.want[last+i] {
				r.check(false, "a write's last word has held other bytes")
			}
		}
		if !bytes.Equal(m.memory[last:], m.want[last:]) {
			return false
		}
		r.check(bytes.Equal(m.memory, m.want), "a write's last word has landed before the rest")
		r.check(m.before == nil || m.before.isTaken || r.restarted, "a write's last word has overtaken an earlier write or message")
		m.isTaken = true
		r.reuse(m.memory)
		return true
	})
}

// sendAhead sends a message that later writes must not pass. It returns nil if that has not left at once.
func (p *pairing) sendAhead() *mailbox {
	r, owner, m := p.run, p.reverse(), new(mailbox)
	r.keys++
	tag, hasLeft := r.keys<<32, false
	r.check(owner.Receive(&Receive{Flags: Tagged, Tag: tag, Cookie: owner.expect(nil, func(*Completion) { m.isTaken = true })}) == nil, "receive")
	p.post(false, Op{Flags: Tagged, Tag: tag, Buffer: one(nil)}, func() { hasLeft = true })
	if !hasLeft {
		return nil
	}
	return m
}

func (p *pairing) postToMailboxes(flow int) {
	r, count := p.run, 1+p.run.Random.IntN(3)
	size := choose(r.Random, r.longSize(), (2+r.Random.IntN(4))*wire.FrameSize)
	stride := (size + wire.FrameSize - 1) &^ (wire.FrameSize - 1)
	memory := r.take(count * stride)
	clear(memory)
	key := p.reverse().expose(memory).Key()
	p.askForLease(flow, key, len(memory))
	var before *mailbox
	var sources [][]byte
	if flow == 0 && r.Random.IntN(2) == 0 {
		before = p.sendAhead()
	}
	for i := range count {
		m := &mailbox{memory: memory[i*stride:][:size], want: r.content(r.contexts, size), before: before}
		r.mailboxes, before = append(r.mailboxes, m), m
		from := r.clone(m.want)
		sources = append(sources, from)
		p.post(flow == 1, Op{Verb: Write, Key: key, Address: uint64(i * stride), Buffer: one(from)}, func() {
			clear(from)
			r.pollMailboxes()
			r.check(m.isTaken, "a write has completed before it landed")
		})
	}
	if r.Random.IntN(4) == 0 {
		r.portOf(p.Endpoint).Remap(choose(r.Random, sources...))
	}
	if owner := p.reverse(); r.Random.IntN(2) == 0 {
		// As when newer leases need the room.
		r.advanceSome()
		owner.grants.leases.withdraw(func(l *lease) bool { return l.Key == key })
	}
}

// attempt posts an operation that may fail as isExcused allows, and returns its Context.
func (p *pairing) attempt(post func(*Op) error, op Op, buffer []byte, isExcused func(Status) bool, verify func()) uint64 {
	op.Peer, op.Cookie = p.other, p.expect(buffer, func(*Completion) { verify() })
	p.excuses[op.Cookie.Context] = isExcused
	p.run.check(post(&op) == nil, "post")
	return op.Cookie.Context
}

// closeUnderAccess closes a region while it is being read or written, or is taking a read's result.
func (p *pairing) closeUnderAccess() {
	r, owner, size := p.run, p.reverse(), p.run.longSize()
	want, verb := r.content(r.contexts, size), choose(r.Random, Read, Write)
	memory := r.clone(want)
	closer, region := owner.actor, owner.expose(memory)
	op, isClosed := Op{Verb: verb, Key: region.Key()}, false
	p.askForLease(0, op.Key, size)
	isExcused := func(status Status) bool {
		r.Modules.Seen["closed under an operation"]++
		return isClosed && status == map[bool]Status{false: ErrAccess, true: ErrLocalAccess}[closer == p.actor]
	}
	for i := range 1 + r.Random.IntN(3) {
		buffer := r.clone(want)
		op.Buffer, op.Regions = one(buffer), nil
		if verb == Read {
			clear(buffer)
			if i == 0 && r.Random.IntN(3) == 0 {
				closer, region, memory = p.actor, p.expose(buffer), buffer
				delete(p.writable, region.Key())
				op.Regions = []*Region{region}
			}
		}
		isGone := func() bool { return isClosed && &memory[0] == &buffer[0] }
		p.attempt(p.Post, op, buffer, isExcused, func() {
			r.check(isGone() || bytes.Equal(buffer, want), "a read returned bytes from after its region was closed")
		})
	}
	r.advanceSome()
	isClosed = true
	closer.closeRegion(region)
	r.reuse(memory)
}

// tolerant is an actor as the handler of a queue pair that may fail.
type tolerant struct{ *actor }

func (t tolerant) Complete(c *Completion) {
	if c.Event != QueuePairFailed {
		t.actor.Complete(c)
	}
}

func (p *pairing) joinQueuePairs() (ours, theirs *QueuePair) {
	owner := p.reverse()
	open := func(a *actor) *QueuePair {
		qp, err := a.OpenQueuePair(QueuePairConfig{Handler: tolerant{a}, Domain: a.domain})
		a.run.check(err == nil, "open a queue pair: %v", err)
		qp.SetAttr(patient)
		return qp
	}
	ours, theirs = open(p.actor), open(owner.actor)
	p.run.check(ours.Connect(p.other, theirs.Number()) == nil && theirs.Connect(owner.other, ours.Number()) == nil, "connect")
	return ours, theirs
}

// end is one of the two buffers of a transfer. Unless it is opaque, its bytes are at its addresses.
type end struct {
	bytes, addresses []byte
	region           *Region
}

func (a *actor) newEnd(content []byte, isOpaque bool) end {
	r := a.run
	e := end{bytes: r.clone(content)}
	if !isOpaque {
		e.addresses, e.region = e.bytes, a.expose(e.bytes)
		return e
	}
	r.keys++
	e.addresses, a.writable[r.keys] = r.take(len(content)), e.bytes
	r.reuse(e.addresses)
	e.region, _ = a.domain.Register(RegionConfig{
		Memory: one(e.addresses), Access: patient.Access, Key: r.keys, Opaque: &Opaque{Dmabuf: r.Modules.Export(e.bytes)},
	})
	return e
}

// move starts a send, a write or a read of new buffers, on queue pairs unless they are nil. It returns
// a test of whether our own operation is over.
func (p *pairing) move(ours, theirs *QueuePair, verb Verb, isOpaque [2]bool, isExcused func(Status) bool) (isOver func() bool) {
	r, owner, size := p.run, p.reverse(), p.run.longSize()
	want, post, receive := r.content(r.contexts, size), p.Post, owner.Receive
	here, there := p.newEnd(want, isOpaque[0]), owner.newEnd(want, isOpaque[1])
	sink := there.bytes
	if verb == Read {
		sink = here.bytes
	}
	clear(sink)
	verify := func() { r.check(bytes.Equal(sink, want), "wrong bytes after verb %d, opaque: %v", verb, isOpaque) }
	op := Op{Verb: verb, Key: there.region.Key(), Buffer: one(here.addresses), Regions: []*Region{here.region}}
	if ours != nil {
		post, receive = ours.Post, theirs.Receive
	} else if verb == Send {
		// No receive of the streams matches this tag.
		op.Flags, op.Tag = Tagged|Matched, r.keys<<32
	}
	if verb == Send {
		cookie := owner.expect(there.bytes, func(*Completion) { verify() })
		owner.excuses[cookie.Context] = isExcused
		into := Receive{Flags: op.Flags & Tagged, Tag: op.Tag, Buffer: one(there.addresses), Regions: []*Region{there.region}, Cookie: cookie}
		r.check(receive(&into) == nil, "receive")
	}
	context := p.attempt(post, op, here.bytes, isExcused, func() {
		if verb != Send {
			verify()
		}
	})
	return func() bool { return p.open[context] == nil }
}

// abortQueuePair fails both ends of a queue pair, one after the other, while it is busy.
func (p *pairing) abortQueuePair() {
	r, isAborted := p.run, false
	ours, theirs := p.joinQueuePairs()
	for range 1 + r.Random.IntN(3) {
		p.move(ours, theirs, choose(r.Random, Send, Write, Read), [2]bool{}, func(Status) bool {
			r.Modules.Seen["aborted"]++
			return isAborted
		})
	}
	for _, i := range r.Random.Perm(2) {
		r.advanceSome()
		isAborted = true
		[...]*QueuePair{ours, theirs}[i].Fail()
	}
}

// moveOpaque moves bytes to or from a dma-buf. No copy can stand in, so it may fail after a setback.
func (p *pairing) moveOpaque() {
	r, m := p.run, p.run.Modules
	if r.Cluster != nil || r.hostOf(p.index) == r.hostOf(p.otherIndex) || !m.HasDirectRings {
		return
	}
	verb, setbacks := choose(r.Random, Send, Read), m.Setbacks
	var ours, theirs *QueuePair
	if r.Random.IntN(2) == 0 {
		verb = choose(r.Random, Send, Write, Read)
		ours, theirs = p.joinQueuePairs()
		defer theirs.Fail()
	}
	isOpaque := choose(r.Random, [2]bool{true, true}, [2]bool{true, false}, [2]bool{false, true})
	isOpaque[0] = isOpaque[0] || ours == nil && verb == Read
	isOver := p.move(ours, theirs, verb, isOpaque, func(Status) bool { return m.Setbacks != setbacks })
	r.until("a dma-buf's bytes do not move", isOver)
	m.Seen["opaque"]++
}

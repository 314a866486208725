package fabric

// What the simulation's programs do, and what each operation must come to.

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"odl/fabric/internal/wire"
)

const (
	// Streams 0 and 1 are tags, untaggedStream has none, and qpStream is the queue pair.
	untaggedStream = 2
	qpStream       = 3
	streams        = 4
	longest        = 50_000
	// areaSize leaves room for an atomic operation beside the longest read.
	areaSize = longest + 8000
)

var noise = pattern(longestGranted+4096, 0)

// content is what the message or write with a serial number holds.
func (r *run) content(serial uint64, size int) []byte {
	return noise[(serial*37+r.Faults.Seed)%4096:][:size]
}

// pairing is what one actor knows of its dealings with another.
type pairing struct {
	*actor
	otherIndex int
	other      *Peer
	qp         *QueuePair
	// sent holds the place of each message that we have sent among all of the run's.
	sent  [streams][]uint64
	asked [streams]int
	// got holds the serial number that each receive of a stream took, or 0.
	got [streams][]uint64
	// exposed holds, by serial number, memory that the other is reading just before it sends that message.
	exposed [streams]map[int][]byte
	// shadows are what the other's areas hold after all that we have posted: addressed, and on the queue pair.
	shadows [2][]byte
	// areas are ours, which the other works on.
	areas [2][]byte
}

func (p *pairing) reverse() *pairing { return p.run.actors[p.otherIndex].pairings[p.index] }

// areaKey names the memory that one flow of a requester works on. The next key is an alias of it.
func areaKey(requester, flow int) uint64 { return uint64(4*requester + 2*flow + 1) }

func (a *actor) pairWith(index int) *pairing {
	p := &pairing{actor: a, otherIndex: index}
	for flow := range p.shadows {
		area := a.run.clone(noise[:areaSize])
		p.areas[flow], a.writable[areaKey(index, flow)] = area, area
		p.shadows[flow] = a.run.Memory.Clone(area)
		for alias := range uint64(2) {
			_, _ = a.domain.Register(RegionConfig{Memory: one(area), Access: patient.Access, Key: areaKey(index, flow) + alias})
		}
	}
	p.other, _ = a.Peer(Address{Host: a.run.hostOf(index), Port: a.run.portNumberOf(index)})
	p.qp, _ = a.OpenQueuePair(QueuePairConfig{Handler: a, Domain: a.domain})
	p.qp.SetAttr(QPAttr{Access: patient.Access, ReceiveWait: -1, ReadyWait: time.Second})
	// Each actor opens its queue pairs in the order of the others.
	remote := uint32(a.index + 1)
	if a.index > index {
		remote--
	}
	a.run.check(p.qp.Connect(p.other, remote) == nil, "connect")
	return p
}

func (a *actor) size() int {
	r := a.run.Random
	return r.IntN(choose(r, 1, 20, 100, 5000, 13_000, longest))
}

// regionsFor registers half of all buffers, as verbs does with every one.
func (a *actor) regionsFor(buffer [][]byte) []*Region {
	if a.run.Random.IntN(2) == 0 {
		return nil
	}
	a.run.keys++
	region, _ := a.domain.Register(RegionConfig{Memory: buffer, Key: a.run.keys})
	return []*Region{region}
}

// post reports false if an inject was refused.
func (p *pairing) post(onQP bool, op Op, verify func()) bool {
	post := p.Post
	if onQP {
		post = p.qp.Post
		op.Flags |= choose(p.run.Random, 0, Unhurried)
	}
	op.Peer, op.Regions, op.Cookie = p.other, p.regionsFor(op.Buffer), p.expect(op.Buffer[0], func(*Completion) { verify() })
	err := post(&op)
	if err != nil {
		p.run.check(err == ErrAgain && op.Flags&Inject != 0, "post: %v", err) //nolint:errorlint // Post's errors are bare
		delete(p.open, op.Cookie.Context)
	}
	return err == nil
}

// tagOf includes the sender, so that a receive from any source has one right answer.
func tagOf(sender, stream int) uint64 { return uint64(sender<<8 | stream) }

func (p *pairing) send(stream, size int, flags Flags) {
	serial := uint64(len(p.sent[stream]) + 1)
	buffer := p.run.clone(p.run.content(serial, size))
	if stream != untaggedStream {
		flags |= Tagged
	}
	op := Op{Flags: flags | HasData, Tag: tagOf(p.index, stream), Data: serial<<32 | uint64(size), Buffer: one(buffer)}
	// The buffer is the program's again after the completion.
	if p.post(stream == qpStream, op, func() { clear(buffer) }) {
		p.sent[stream] = append(p.sent[stream], p.run.contexts)
	}
	if flags&Inject != 0 {
		clear(buffer)
	}
}

func (p *pairing) sendAny(stream int) {
	size := p.size()
	flags := choose(p.run.Random, 0, 0, Inject, Delivered, Matched)
	if size > MaxInject {
		flags &^= Inject
	}
	p.send(stream, size, flags)
}

// unreceived reports whether the other has sent a message of the stream that no receive is meant for.
func (p *pairing) unreceived(stream int) bool { return p.asked[stream] < len(p.reverse().sent[stream]) }

// pattern returns a receive that MPI's rules give the stream's next message, with what wildcards allow that.
func (p *pairing) pattern(stream int) Receive {
	if stream >= untaggedStream {
		return Receive{Peer: p.other}
	}
	random, sent, rival := p.run.Random, &p.reverse().sent, 1-stream
	r := Receive{Flags: Tagged, Peer: choose(random, nil, p.other), Tag: tagOf(p.otherIndex, stream)}
	if p.unreceived(stream) && (!p.unreceived(rival) || sent[stream][p.asked[stream]] < sent[rival][p.asked[rival]]) {
		r.Ignore = choose[uint64](random, 0, 0xff)
	}
	return r
}

// receive takes the stream's next message, from a claim if that is not 0. It returns its Context.
func (p *pairing) receive(stream int, claim uint64) uint64 {
	place, r := p.asked[stream], p.pattern(stream)
	buffer := p.exposed[stream][place+1]
	if buffer == nil {
		buffer = p.run.take(longest)
	}
	p.asked[stream]++
	p.got[stream] = append(p.got[stream], 0)
	r.Buffer, r.Regions, r.Cookie = one(buffer), p.regionsFor(one(buffer)), p.expect(buffer, func(c *Completion) {
		if p.run.restarted && r.Ignore != 0 {
			return
		}
		serial, size := c.Data>>32, int(uint32(c.Data))
		p.got[stream][place] = serial
		p.run.check(p.run.restarted || serial == uint64(place+1), "receive %d took message %d", place+1, serial)
		p.run.check(p.run.restarted || stream >= untaggedStream || c.Tag == r.Tag, "a message overtook one with another tag")
		p.run.check(bytes.Equal(buffer[:c.Length], p.run.content(serial, size)), "wrong bytes in message %d", serial)
		// The program may take the message as leave to reuse what was read before it.
		clear(p.exposed[stream][place+1])
	})
	switch {
	case claim != 0:
		p.run.check(p.ReceiveClaimed(claim, &r) == nil, "receive a claim")
	case stream == qpStream:
		p.run.check(p.qp.Receive(&r) == nil, "receive on a queue pair")
	default:
		p.run.check(p.Receive(&r) == nil, "receive")
	}
	return r.Cookie.Context
}

// await blocks in a probe or a receive for a message that has been sent, whatever is queued before it.
func (p *pairing) await(stream int) {
	if p.run.restarted || stream == qpStream || !p.unreceived(stream) {
		return
	}
	var found Envelope
	if random := p.run.Random; random.IntN(2) == 0 {
		r, claim := p.pattern(stream), random.IntN(2) == 0
		p.run.until("a probe finds nothing", func() (ok bool) {
			found, ok = p.peek(&r, claim, false)
			return ok
		})
		p.run.check(found.Data>>32 == uint64(p.asked[stream]+1), "a probe found message %d", found.Data>>32)
	}
	context := p.receive(stream, found.Claim)
	p.run.until("a receive gets nothing", func() bool { return p.open[context] == nil })
}

// span picks a range of an area, and the key to reach it by.
func (p *pairing) span(flow, size int) (op Op, shadow []byte) {
	random := p.run.Random
	op.Key, op.Address = areaKey(p.index, flow)+uint64(random.IntN(2)), uint64(random.IntN(areaSize-size)&^7)
	if p.run.Modules != nil && random.IntN(2) == 0 {
		op.Address &^= wire.FrameSize - 1
	}
	return op, p.shadows[flow][op.Address:][:size]
}

func (p *pairing) write(flow int) { p.writeOf(flow, p.size()) }

func (p *pairing) writeOf(flow, size int) {
	op, shadow := p.span(flow, size)
	from := p.run.clone(p.run.content(p.run.contexts, len(shadow)))
	copy(shadow, from)
	op.Verb, op.Buffer = Write, one(from)
	p.post(flow == 1, op, func() { clear(from) })
}

func (p *pairing) read(flow, size int) {
	op, shadow := p.span(flow, size)
	p.readExpecting(flow == 1, op, p.run.Memory.Clone(shadow))
}

func (p *pairing) readExpecting(onQP bool, op Op, want []byte) {
	got := p.run.take(len(want))
	op.Verb, op.Buffer = Read, one(got)
	p.post(onQP, op, func() {
		p.run.check(p.run.restarted || bytes.Equal(got, want), "a read did not return what memory held at its place")
	})
}

func (p *pairing) fetchAdd(flow int) {
	op, shadow := p.span(flow, 8)
	want := binary.LittleEndian.Uint64(shadow)
	binary.LittleEndian.PutUint64(shadow, want+1)
	op.Verb, op.Operator, op.Datatype, op.Buffer, op.Result = Atomic, Sum, Uint64, word(1), word(0)
	p.post(flow == 1, op, func() {
		got := binary.LittleEndian.Uint64(op.Result[0])
		p.run.check(p.run.restarted || got == want, "an addition found %d, not %d", got, want)
	})
}

// access reads, and follows that with operations that may change the same memory.
func (p *pairing) access() {
	random := p.run.Random
	flow := random.IntN(2)
	p.read(flow, choose(random, p.size(), longest))
	for range random.IntN(4) {
		choose(random, p.write, p.fetchAdd, p.fetchAdd)(flow)
	}
}

// readThenSend reads memory that the message after the read lands in, or frees.
func (p *pairing) readThenSend(stream int) {
	r, owner := p.run, p.reverse()
	memory, want := r.clone(noise[:longest]), noise[:choose(r.Random, 1+p.size(), longest)]
	r.keys++
	_, _ = owner.domain.Register(RegionConfig{Memory: one(memory), Access: AllowRead, Key: r.keys})
	owner.readable = append(owner.readable, memory)
	if owner.exposed[stream] == nil {
		owner.exposed[stream] = map[int][]byte{}
	}
	owner.exposed[stream][len(p.sent[stream])+1] = memory
	p.readExpecting(stream == qpStream, Op{Key: r.keys}, want)
	p.send(stream, p.size(), 0)
}

// overtake checks, on an idle network without faults or grants, that a short read or an atomic operation
// ends before the bulk transfer that it follows.
func (p *pairing) overtake() {
	const bulkSize = 3 << 20
	r, owner := p.run, p.reverse()
	if f := &r.Faults; r.restarted || r.Cluster != nil || r.Modules != nil || f.Loss+f.Reorder+r.Burst > 0 || f.Unplug != 0 || !r.Lossless && r.Random.IntN(2) == 0 {
		return
	}
	here, there := one(r.Memory.Take(bulkSize)), one(r.Memory.Take(bulkSize))
	r.keys++
	_, _ = owner.domain.Register(RegionConfig{Memory: there, Access: AllowRead | AllowWrite, Key: r.keys})
	bulk, flow, moved := Op{Verb: Read, Key: r.keys, Buffer: here}, r.Random.IntN(2), false
	switch r.Random.IntN(3) {
	case 0:
		r.check(p.Receive(&Receive{Buffer: here, Cookie: p.expect(here[0], func(*Completion) { moved = true })}) == nil, "receive")
		owner.post(false, Op{Buffer: there}, func() {})
	case 1:
		p.post(flow == 0 && r.Random.IntN(2) == 0, bulk, func() { moved = true })
	default:
		bulk.Verb = Write
		p.post(flow == 0, bulk, func() { moved = true })
	}
	traffic := func() uint64 { return p.stats().RxFrames + p.stats().TxFrames }
	start := traffic()
	r.until("bulk does not start", func() bool { return traffic() > start+20 })
	p.read(flow, 8)
	p.fetchAdd(flow)
	r.until("short operations do not complete", func() bool { return len(p.open) <= 1 })
	r.check(!moved, "a short operation waited for a bulk transfer")
	r.until("bulk does not complete", r.isQuiet)
}

func (p *pairing) checkAreas() {
	for flow, area := range p.reverse().areas {
		p.run.check(p.run.restarted || bytes.Equal(area, p.shadows[flow]), "an area does not hold what was written to it")
	}
}

func (p *pairing) checkOrder() {
	for _, serials := range p.got {
		serials = slices.DeleteFunc(serials, func(serial uint64) bool { return serial == 0 })
		p.run.check(slices.IsSorted(serials) && len(slices.Compact(serials)) == len(serials), "messages out of order: %v", serials)
	}
}

package fabric

import (
	"bytes"
	"encoding/binary"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/link"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule of TestSimulation")
	schedules = flag.Uint64("schedules", 1500, "how many schedules TestSimulation runs")
)

// TestSimulation runs seeded schedules of operations and faults on a virtual clock, against a model:
// each operation completes once; each stream delivers its messages in order and whole; a read sees
// the write before it; each atomic operation takes effect once. Only a restart may cause an error.
func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		require.NoError(t, simulate(seed), "repeat with: go test ./fabric -run Simulation -seed %d -schedules 1", seed)
	}
}

const (
	// Streams 0 and 1 are tags, and channelStream is the channel.
	channelStream = 2
	streams       = 3
	longest       = 50_000
)

var noise = pattern(longest+4096, 0)

// content is what the message or write with a serial number holds.
func (r *run) content(serial uint64, size int) []byte {
	return noise[(serial*37+r.faults.Seed)%4096:][:size]
}

// actor is the program on one endpoint.
type actor struct {
	*Endpoint
	run     *run
	other   *Peer
	channel *Channel
	// open holds a check for each operation that has not completed, by its Context.
	open        map[uint64]func(*Completion)
	sent, asked [streams]uint64
	// got holds the serial number that each receive of a stream took, or 0.
	got         [streams][]uint64
	added       uint64
	pausedUntil time.Duration
}

type run struct {
	*world
	actors    [2]*actor
	contexts  uint64
	restarted bool
}

func (r *run) check(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf("at %v: ", r.now) + fmt.Sprintf(format, args...))
	}
}

func (a *actor) Complete(c *Completion) {
	if c.Event == PeerDown || c.Event == ChannelFailed {
		a.run.check(a.run.restarted || c.Status == ErrPeerClosed, "the peer was given up: %v", c.Status)
		return
	}
	verify := a.open[c.Cookie.Context]
	a.run.check(verify != nil, "a second completion: %+v", *c)
	delete(a.open, c.Cookie.Context)
	if c.Status == OK {
		verify(c)
		return
	}
	excused := []Status{ErrPeerLost, ErrFlushed, ErrCanceled, ErrNoChannel, ErrNoReceive}
	if f := &a.run.faults; f.Unplug != 0 && f.Replug == 0 {
		// If the peer was only ever heard on a rail that is now out, its death looks like an outage.
		excused = append(excused, ErrCableDown)
	}
	a.run.check(a.run.restarted && slices.Contains(excused, c.Status), "an operation failed: %v", c.Status)
}

func (a *actor) expect(verify func(*Completion)) Cookie {
	a.run.contexts++
	a.open[a.run.contexts] = verify
	return Cookie{Context: a.run.contexts}
}

func (r *run) start(index int) {
	a := &actor{run: r, open: map[uint64]func(*Completion){}}
	domain, memory := NewDomain(), r.memory.take(8+longest)
	clear(memory[:8])
	a.Endpoint = r.open(uint16(1+index), Config{Handler: a, Domain: domain, Public: true})
	_, _ = domain.Register(RegionConfig{Memory: one(memory), Access: AllowRead | AllowWrite, Key: 1})
	a.other, _ = a.Peer(Address{Host: HostID(2 - index), Port: 1})
	a.channel, _ = a.OpenChannel(ChannelConfig{Handler: a})
	a.channel.SetPolicy(Policy{ReceiveWait: -1, ReadyWait: time.Second})
	if old := r.actors[index]; old != nil {
		a.sent = old.sent
	}
	r.actors[index] = a
	r.check(a.channel.Connect(a.other, 1) == nil, "connect")
}

func (a *actor) size() int {
	r := a.run.random
	return r.IntN(choose(r, 1, 100, 100, 5000, 13_000, longest))
}

func (a *actor) post(stream int, op Op) {
	post := a.Post
	if op.Peer = a.other; stream == channelStream {
		post = a.channel.Post
	}
	a.run.check(post(&op) == nil, "post")
}

func (a *actor) send(stream int) {
	a.sent[stream]++
	serial, size := a.sent[stream], a.size()
	buffer := a.run.memory.clone(a.run.content(serial, size))
	flags := Tagged | HasData | choose(a.run.random, 0, 0, 0, Delivered, Matched)
	// The buffer is the program's again after the completion.
	cookie := a.expect(func(*Completion) { clear(buffer) })
	a.post(stream, Op{Flags: flags, Tag: uint64(stream), Data: serial<<32 | uint64(size), Buffer: one(buffer), Cookie: cookie})
}

func (a *actor) receive(stream int) {
	place, buffer := len(a.got[stream]), a.run.memory.take(longest)
	a.asked[stream]++
	a.got[stream] = append(a.got[stream], 0)
	r := Receive{Flags: Tagged, Tag: uint64(stream), Buffer: one(buffer), Cookie: a.expect(func(c *Completion) {
		serial, size := c.Data>>32, int(uint32(c.Data))
		a.got[stream][place] = serial
		a.run.check(a.run.restarted || serial == uint64(place+1), "receive %d took message %d", place+1, serial)
		a.run.check(bytes.Equal(buffer[:c.Length], a.run.content(serial, size)), "wrong bytes in message %d", serial)
	})}
	receive := a.Receive
	if stream == channelStream {
		receive = a.channel.Receive
	}
	a.run.check(receive(&r) == nil, "receive")
}

func (a *actor) writeAndRead() {
	written := a.run.content(a.run.contexts, a.size())
	got, from := a.run.memory.take(len(written)), a.run.memory.clone(written)
	// A read sends its memory as it is when each frame leaves, so a later write must wait for it.
	a.post(0, Op{Verb: Write, Flags: Fence, Key: 1, Address: 8, Buffer: one(from), Cookie: a.expect(func(*Completion) { clear(from) })})
	a.post(0, Op{Verb: Read, Key: 1, Address: 8, Buffer: one(got), Cookie: a.expect(func(*Completion) {
		a.run.check(a.run.restarted || bytes.Equal(got, written), "a read did not see the write before it")
	})})
}

func (a *actor) fetchAdd() {
	want, result := a.added, word(0)
	a.added++
	a.post(0, Op{Verb: Atomic, Operator: Sum, Datatype: Uint64, Key: 1, Buffer: word(1), Result: result, Cookie: a.expect(func(*Completion) {
		got := binary.LittleEndian.Uint64(result[0])
		a.run.check(a.run.restarted || got == want, "addition %d found %d", want, got)
	})})
}

// advance lets each actor that is not paused poll once, then moves the clock to the next event.
func (r *run) advance() {
	next, moved := link.Never, false
	for _, a := range r.actors {
		if a.pausedUntil > r.now {
			next = min(next, a.pausedUntil)
		} else if !a.closed {
			moved = a.pass() || moved
			next = min(next, a.nextDuty())
		}
	}
	next = min(next, r.carry())
	for _, a := range r.actors {
		if a.pausedUntil <= r.now && !a.closed {
			moved = moved || slices.ContainsFunc(a.network.Inboxes(), (*link.Inbox).Ready)
		}
	}
	if moved || next <= r.now {
		r.now += time.Duration(1+r.random.IntN(10)) * time.Microsecond
	} else {
		r.now = min(next, r.now+time.Second)
	}
}

func (r *run) until(what string, done func() bool) {
	for limit := r.now + 10*time.Minute; !done(); r.advance() {
		if r.now >= limit {
			r.check(false, "hang: %s\n%+v, restarted: %v\n%v\n%v", what, r.faults, r.restarted, r.actors[0], r.actors[1])
		}
	}
}

func (a *actor) String() string {
	p := a.other
	text := fmt.Sprintf("state %d, epochs %x %x, seq %x, acked %x", p.state, p.epoch, p.remoteEpoch, p.seq, p.acked)
	for _, w := range a.works.all {
		if w.role != unused {
			text += fmt.Sprintf("\n  role %d, verb %d, channel %v, %d of %d bytes", w.role, w.verb, w.channel != nil, w.offset, w.length)
		}
	}
	return text
}

func (r *run) act() {
	index := r.random.IntN(2)
	a, stream := r.actors[index], r.random.IntN(streams)
	switch choice := r.random.IntN(100); {
	case choice < 35:
		a.send(stream)
	case choice < 55 && a.asked[stream] < r.actors[1-index].sent[stream]+2:
		a.receive(stream)
	case choice < 63:
		a.writeAndRead()
	case choice < 75:
		a.fetchAdd()
	case choice < 79:
		a.pausedUntil = r.now + choose(r.random, 100*time.Microsecond, 5*time.Millisecond, time.Second)
	case choice < 80 && r.kind != link.Shm:
		// The protocol counts on a port's next owner to start at a random number, far from the last one's.
		r.restarted, r.nearWrap = true, false
		a.network.Close()
		for range r.random.IntN(5) {
			a.closed = true
			r.advance()
		}
		r.now++
		r.start(index)
	default:
		for range r.random.IntN(12) {
			r.advance()
		}
	}
}

// conclude gives each send a receive and each receive a send, and waits for all.
func (r *run) conclude() {
	for i, a := range r.actors {
		for stream := range streams {
			for other := r.actors[1-i]; a.asked[stream] != other.sent[stream]; {
				if a.asked[stream] < other.sent[stream] {
					a.receive(stream)
				} else {
					other.send(stream)
				}
			}
		}
	}
	r.until("operations do not complete", func() bool {
		for _, a := range r.actors {
			// After a restart, some receives wait for messages that died with their sender.
			stuck := func(w *work) bool {
				return w.role != unused && w.role != unexpected && (w.role != posted || !r.restarted)
			}
			if slices.ContainsFunc(a.works.all, stuck) {
				return false
			}
		}
		return true
	})
	for _, a := range r.actors {
		r.check(r.restarted || len(a.open) == 0, "%d operations never completed", len(a.open))
		r.check(a.backlog == 0, "the backlog is %d", a.backlog)
		for _, serials := range a.got {
			serials = slices.DeleteFunc(serials, func(serial uint64) bool { return serial == 0 })
			r.check(slices.IsSorted(serials) && len(slices.Compact(serials)) == len(serials), "messages out of order: %v", serials)
		}
	}

	a, start := r.actors[0], r.now
	a.beginClose()
	r.until("closing", func() bool { return a.drain(start) })
	r.check(r.now-start < a.timeout, "closing ran into the timeout")
}

func simulate(seed uint64) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	r := &run{world: newWorld(seed)}
	r.start(0)
	r.start(1)
	for range 5 + r.random.IntN(40) {
		r.act()
	}
	r.conclude()
	return nil
}

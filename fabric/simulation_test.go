package fabric

import (
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/link"
	"odl/fabric/internal/mr"
)

const defaultSchedules = 600

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule of TestSimulation")
	schedules = flag.Uint64("schedules", defaultSchedules, "how many schedules TestSimulation runs")
)

// TestSimulation runs seeded schedules of operations and faults on a virtual clock, against the model
// in model_test.go: each operation completes once; receives and probes get the message that MPI's
// rules give them, however full the buffers are; a read returns what memory held at its place; each
// atomic operation takes effect once; no endpoint exceeds its budget. Only a restart may cause an error.
// About a third of the schedules run on a random cluster, whose cables and hosts are cut.
// Nearly half have a model of the module's grants: see grant_model_test.go.
func TestSimulation(t *testing.T) {
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		require.NoError(t, simulate(seed, seen), "repeat with: go test ./fabric -run Simulation -seed %d -schedules 1", seed)
	}
	t.Log("the modules saw", seen)
	if *schedules >= defaultSchedules {
		for _, event := range grantEvents {
			require.Positive(t, seen[event], "no schedule had the event %q", event)
		}
	}
}

// In this schedule a parked send resumes while an atomic operation is on trial, which is rare.
func TestResumedSendWaitsForATrial(t *testing.T) {
	require.NoError(t, simulate(7063, map[string]int{}))
}

// In this one a long read's region closes before the read starts.
func TestFailedReadHoldsNothingBack(t *testing.T) {
	require.NoError(t, simulate(100, map[string]int{}))
}

// In this one credit comes while a parked message is being pulled by grants.
func TestPulledMessageIsSentOnce(t *testing.T) { require.NoError(t, simulate(66, map[string]int{})) }

// In this one 30% of frames are lost, and bursts on top, so a long write goes a page at a time.
func TestWriteGetsThroughHeavyLoss(t *testing.T) {
	require.NoError(t, simulate(197296, map[string]int{}))
}

// actor is the program on one endpoint.
type actor struct {
	*Endpoint
	run   *run
	index int
	// pairings has an entry for each other actor, at that one's index.
	pairings []*pairing
	// open holds a check for each operation that has not completed, by its Context.
	open        map[uint64]func(*Completion)
	pausedUntil time.Duration
	// lent holds the buffer of each such operation, and excuses the errors that some may end with.
	lent    map[uint64][]byte
	excuses map[uint64]func(Status) bool
	// writable holds, by key, the regions that peers may write to.
	writable map[uint64][]byte
	// readable holds the regions of readThenSend.
	readable mr.Segments
}

type run struct {
	*world
	actors []*actor
	// topology is nil if every pair of actors has a cable.
	topology *topology
	// sharesHosts puts the actors on two hosts, so that their ports meet in a module.
	sharesHosts bool
	// contexts and keys are the last that were given out.
	contexts, keys uint64
	restarted      bool
	// stuckFor is how long frames have been due without moving.
	stuckFor time.Duration
	// pageOffset is where in a page most buffers start, if there are grants.
	pageOffset int
	mailboxes  []*mailbox
	// lastChecks run once all operations are over.
	lastChecks []func()
}

func (r *run) check(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf("at %v: ", r.Now) + fmt.Sprintf(format, args...))
	}
}

func (a *actor) Complete(c *Completion) {
	if c.Event == PeerDown || c.Event == QueuePairFailed {
		a.run.check(a.run.restarted || c.Status == ErrPeerClosed, "the peer was given up: %v", c.Status)
		return
	}
	verify := a.open[c.Cookie.Context]
	a.run.check(verify != nil, "a second completion: %+v", *c)
	delete(a.open, c.Cookie.Context)
	a.takeBack(c.Cookie.Context)
	if c.Status == OK {
		verify(c)
		return
	}
	if isExcused := a.excuses[c.Cookie.Context]; isExcused != nil && isExcused(c.Status) {
		return
	}
	excused := []Status{ErrPeerLost, ErrAccess, ErrPeerClosed, ErrFlushed, ErrCanceled, ErrNoQueuePair, ErrNoReceive}
	if f := &a.run.Faults; f.Unplug != 0 && f.Replug == 0 {
		// If the peer was only ever heard on a rail that is now out, its death looks like an outage.
		excused = append(excused, ErrCableDown)
	}
	a.run.check(a.run.restarted && slices.Contains(excused, c.Status), "an operation failed: %v", c.Status)
}

func (a *actor) expect(buffer []byte, verify func(*Completion)) Cookie {
	a.run.contexts++
	a.open[a.run.contexts], a.lent[a.run.contexts] = verify, buffer
	return Cookie{Context: a.run.contexts}
}

func (r *run) start(index int) {
	a := &actor{run: r, index: index, open: map[uint64]func(*Completion){}, pairings: make([]*pairing, len(r.actors))}
	a.lent, a.excuses, a.writable = map[uint64][]byte{}, map[uint64]func(Status) bool{}, map[uint64][]byte{}
	a.Endpoint = r.open(r.hostOf(index).LID(), Config{Handler: a, Domain: NewDomain(), Public: true, Port: r.portNumberOf(index)})
	a.operations.Uses = choose(r.Random, 0, ^uint32(0)-2)
	a.receives.Uses = a.operations.Uses
	old := r.actors[index]
	r.actors[index] = a
	for other := range a.pairings {
		if other == index {
			continue
		}
		p := a.pairWith(other)
		if old != nil {
			p.sent = old.pairings[other].sent
		}
		a.pairings[other] = p
	}
}

func (r *run) pairings() (all []*pairing) {
	for _, a := range r.actors {
		all = append(all, slices.DeleteFunc(slices.Clone(a.pairings), func(p *pairing) bool { return p == nil })...)
	}
	return all
}

// checkBudget adds up what the endpoint holds, and compares that with its account and its limit.
func (a *actor) checkBudget() {
	b, used := &a.budget, 0
	for _, p := range a.peers {
		used += p.stored + int(p.grant.credit)
	}
	if used != b.used || used > b.limit && !a.closing || a.messages.count*envelopeCost > used {
		a.run.check(false, "%d bytes are in use, for %d messages: %+v", used, a.messages.count, *b)
	}
	if b.injected-b.overdraft > b.limit/4+len(a.pairings)*costOfInject(MaxInject) {
		a.run.check(false, "too many injects are held: %+v", *b)
	}
}

// advance lets each actor that is not paused poll once, then moves the clock to the next event.
func (r *run) advance() {
	next, moved := clock.Never, false
	for _, a := range r.actors {
		if a.pausedUntil > r.Now {
			next = min(next, a.pausedUntil)
		} else if !a.closed {
			if a.pass() {
				moved = true
				a.checkBudget()
			}
			next = min(next, a.driver.NextDuty())
		}
	}
	next = min(next, r.Carry())
	r.pollMailboxes()
	for _, a := range r.actors {
		if a.pausedUntil <= r.Now && !a.closed {
			moved = moved || slices.ContainsFunc(r.portOf(a.Endpoint).Inboxes(), (*link.Inbox).Ready)
		}
	}
	step := time.Duration(1+r.Random.IntN(10)) * time.Microsecond
	switch {
	case moved:
		r.stuckFor = 0
	case next <= r.Now:
		// Frames wait for a paused actor to empty its ring.
		step += r.stuckFor / 4
		r.stuckFor += step
	default:
		step = min(next-r.Now, time.Second)
	}
	r.Now += step
}

func (r *run) until(what string, done func() bool) {
	for limit := r.Now + 10*time.Minute; !done(); r.advance() {
		if r.Now >= limit {
			r.check(false, "hang: %s\n%+v, restarted: %v\n%v\n%v", what, r.Faults, r.restarted, r.topology, r.actors)
		}
	}
}

func (a *actor) String() string {
	text := fmt.Sprintf("\nactor %d: %+v", a.index, a.budget)
	for _, p := range a.connected {
		text += fmt.Sprintf("\n  peer %v: state %d, seq %x, credit %d, frozen %v, grant %+v, stall %+v",
			p.address, p.conn.State(), p.conn.NextSeq(), p.credit, p.frozen, p.grant, p.stall)
	}
	for op := range a.operations.All() {
		text += fmt.Sprintf("\n  state %d, verb %d, queue pair %v, %d of %d bytes", op.state, op.verb, op.qp != nil, op.offset, op.length)
	}
	text += fmt.Sprintf("\n  %d receives, %d responses", a.receives.Len(), a.responses.Len())
	return text
}

func (r *run) act() {
	p, stream := choose(r.Random, r.pairings()...), r.Random.IntN(streams)
	a := p.actor
	r.checkPaths(a.index, p.otherIndex)
	if r.Modules != nil && r.Random.IntN(5) == 0 {
		p.actOnGrants()
		return
	}
	switch choice := r.Random.IntN(100); {
	case choice < 25:
		p.sendAny(stream)
	case choice < 30:
		for range r.Random.IntN(30) {
			p.send(r.Random.IntN(qpStream), r.Random.IntN(24), choose(r.Random, 0, Inject))
		}
	case choice < 45 && p.asked[stream] < len(p.reverse().sent[stream])+2:
		p.receive(stream, 0)
	case choice < 55:
		p.await(stream)
	case choice < 67:
		p.access()
	case choice < 72:
		p.readThenSend(stream)
	case choice < 74:
		a.trim()
	case choice < 75 && r.Random.IntN(8) == 0:
		for range requestWindow / shortRead {
			p.read(stream%2, shortRead)
		}
	case choice < 79:
		a.pausedUntil = r.Now + choose(r.Random, 100*time.Microsecond, 5*time.Millisecond, time.Second)
	case choice < 80 && !r.Lossless:
		// The protocol counts on a port's next owner to start at a random number, far from the last one's.
		r.restarted, r.nearWrap = true, false
		a.port.CloseLinks()
		for range r.Random.IntN(5) {
			a.closed = true
			r.advance()
		}
		r.Now++
		r.start(a.index)
	default:
		for range r.Random.IntN(12) {
			r.advance()
		}
	}
}

// isQuiet reports whether every operation has ended. After a restart, some receives wait for messages
// that died with their sender, and some sends for receives that died with theirs.
func (r *run) isQuiet() bool { return !slices.ContainsFunc(r.actors, (*actor).isBusy) }

func (a *actor) isBusy() bool {
	if !a.run.restarted {
		return a.records() > 0
	}
	for op := range a.operations.All() {
		if op.state != parked && op.state != inRendezvous {
			return true
		}
	}
	for r := range a.receives.All() {
		if r.isMatched {
			return true
		}
	}
	return a.responses.Len() > 0
}

// conclude gives each send a receive and each receive a send, and waits for all.
func (r *run) conclude() {
	for _, p := range r.pairings() {
		for stream := range streams {
			for p.unreceived(stream) {
				p.receive(stream, 0)
			}
			for sender := p.reverse(); len(sender.sent[stream]) < p.asked[stream]; {
				sender.send(stream, p.size(), 0)
			}
		}
	}
	r.until("operations do not complete", r.isQuiet)
	for _, p := range r.pairings() {
		p.checkOrder()
		p.checkAreas()
		p.checkGrantsEnded()
		r.checkPaths(p.index, p.otherIndex)
		r.check(p.backlog == 0, "the backlog is %d", p.backlog)
		r.check(r.restarted || len(p.open) == 0, "%d operations never completed", len(p.open))
		r.check(r.restarted || p.other.stored == 0 && p.budget.injected == 0, "the budget has leaked: %+v", p.budget)
	}
	for _, check := range r.lastChecks {
		check()
	}
	if r.Random.IntN(4) == 0 {
		choose(r.Random, r.pairings()...).overtake()
	}

	a, start := r.actors[0], r.Now
	a.beginClose()
	r.until("closing", func() bool { return a.drain(start) })
	r.check(r.Now-start < a.port.Timeout || r.restarted, "closing ran into the timeout")
	r.check(r.portOf(a.Endpoint).Grants() == 0 || r.restarted, "a lease has not come back")
}

// simulate runs one schedule, and adds its modules' events to seen.
func simulate(seed uint64, seen map[string]int) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
	}()
	r := &run{world: newWorld(seed), keys: 100}
	r.bufferLimit = choose(r.Random, 0, 4<<10, 4<<10, 16<<10, 64<<10, 512<<10)
	r.actors = make([]*actor, choose(r.Random, 2, 2, 3, 4))
	if seed%3 == 0 && !r.Lossless {
		r.buildCluster()
	}
	if seed%2 == 0 && !r.Lossless {
		r.addGrants(seen)
	}
	for index := range r.actors {
		r.start(index)
	}
	for range 5 + r.Random.IntN(60) {
		r.act()
	}
	r.conclude()
	return nil
}

package conn

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/link"
	"odl/fabric/internal/link/sim"
	"odl/fabric/internal/link/virtual"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

func TestFramesArriveOnceAndInOrder(t *testing.T) {
	const count = 300
	for seed := range uint64(40) {
		n := virtual.New(seed)
		n.Faults = sim.Faults{Seed: seed, Rails: 1 + int(seed%3), Loss: 0.2, Duplicate: 0.1, Reorder: 0.2}
		p := newPair(t, n)
		p.a.toSend, p.b.toSend = count, count
		p.a.Dial()
		if seed%2 == 0 {
			p.b.Dial()
		}
		p.runUntil(func() bool { return len(p.a.got) >= count && len(p.b.got) >= count })
		p.runFor(10 * time.Second)
		for _, e := range []*end{p.a, p.b} {
			require.Equal(t, upTo(count), e.got, "seed %d", seed)
			require.Empty(t, e.failures)
			require.NotZero(t, e.Link().Retransmits)
			busy, _ := e.pool.Bytes()
			require.Zero(t, busy, "a kept frame has leaked")
		}
		require.Equal(t, []uint32{2, 1}, []uint32{p.a.peerCredit, p.b.peerCredit})
	}
}

// Some of a's Hellos find no port, so it may give up while others are on their way.
func TestDialledBeforeItOpenedAPortStillReachesItsCaller(t *testing.T) {
	gaveUp := 0
	for seed := range uint64(2000) {
		n := virtual.New(seed)
		n.Faults = sim.Faults{Seed: seed, Rails: 1 + int(seed%2), Delay: 2 * time.Millisecond, Reorder: 0.3}
		p := &pair{Network: n, t: t}
		p.a = p.newEnd(1, 2)
		p.a.Dial()
		// Each end is often not running.
		run := func(span time.Duration, ends ...*end) {
			for stop := p.Now + span; p.Now < stop; p.Now += 100 * time.Microsecond {
				p.Carry()
				if i := n.Random.IntN(6); i < len(ends) {
					ends[i].pass()
				}
			}
		}
		run(time.Duration(n.Random.IntN(5000))*time.Microsecond, p.a)
		p.b = p.newEnd(2, 1)
		run(time.Duration(n.Random.IntN(1000))*time.Microsecond, p.a, p.b)
		if !p.b.IsOpen() {
			p.b.Dial()
		}
		p.b.toSend, p.b.failures = 5, nil
		run(100*time.Millisecond, p.a, p.b)

		require.Empty(t, p.b.failures, "seed %d", seed)
		require.Equal(t, upTo(5), p.a.got, "seed %d", seed)
		require.Zero(t, p.a.goneRails, "seed %d", seed)
		gaveUp += len(p.a.failures)
	}
	require.Positive(t, gaveUp)
}

// Over several hops, word that the port was closed can be overtaken by its first frames.
func TestLateWordOfAClosedPortEndsNoConnection(t *testing.T) {
	p := newPair(t, virtual.New(0)).connect()
	notice := make([]byte, wire.HeaderSize)
	(&wire.Header{Kind: wire.KindPortGone, Length: wire.LinkSize, To: p.a.port.addr, From: p.b.port.addr}).Put(notice)
	p.a.link.Put(0, notice)
	p.a.toSend = 5
	p.runFor(2 * time.Second)
	require.Empty(t, p.a.failures)
	require.Equal(t, upTo(5), p.b.got)
}

func TestLosslessLinkKeepsNothing(t *testing.T) {
	n := virtual.New(0)
	n.Lossless = true
	p := newPair(t, n).connect()
	p.a.toSend = 100
	p.runUntil(func() bool { return len(p.b.got) == 100 })
	busy, idle := p.a.pool.Bytes()
	require.Equal(t, []any{false, 0}, []any{p.a.IsLossy(), busy + idle})
}

func TestStoppedPeerIsNeitherDeadNorSentAnythingTwice(t *testing.T) {
	p := newPair(t, virtual.New(0)).connect()
	p.a.toSend = 5
	for range 100 {
		p.Now += testTimeout / 10
		p.a.pass()
		p.Carry()
	}
	p.runUntil(func() bool { return len(p.b.got) == 5 })
	require.Empty(t, p.a.failures)
	require.Zero(t, p.a.Link().Retransmits)
}

func TestWhyConnectionsEnd(t *testing.T) {
	errOwn := errors.New("the owner's reason")
	bye := func(atExit bool) func(*pair) {
		return func(p *pair) { p.runUntil(func() bool { return p.b.SayBye(atExit) }) }
	}
	for name, c := range map[string]struct {
		cause func(*pair)
		want  error
	}{
		"the peer closes":         {bye(false), ErrClosed},
		"its process ends":        {bye(true), ErrExited},
		"its port is gone":        {func(p *pair) { p.b.port.Close() }, ErrLost},
		"it gives the link up":    {func(p *pair) { p.b.Fail(errOwn) }, ErrLost},
		"it sends a bad frame":    {func(p *pair) { p.a.rejects, p.b.toSend = true, 1 }, ErrProtocol},
		"the owner fails it":      {func(p *pair) { p.a.FailLater(errOwn) }, errOwn},
		"it restarts and redials": {func(p *pair) { p.b = p.newEnd(2, 1); p.b.Dial() }, ErrLost},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, virtual.New(0)).connect()
			c.cause(p)
			p.runFor(2 * time.Second)
			require.Equal(t, []error{c.want}, p.a.failures)
		})
	}
}

func TestOutageCostsTimeUntilTheTimeout(t *testing.T) {
	for outage, want := range map[time.Duration][]error{testTimeout / 2: nil, 2 * testTimeout: {ErrCableDown}} {
		n := virtual.New(0)
		n.Faults = sim.Faults{Rails: 2, Unplug: time.Millisecond, UnplugRails: 2, Replug: outage}
		p := newPair(t, n).connect()
		p.runFor(2 * time.Millisecond)
		p.a.toSend = 50
		p.runFor(3 * testTimeout)
		require.Equal(t, want, p.a.failures)
		require.Equal(t, want == nil, len(p.b.got) == 50)
	}
}

func TestRailWithoutThePortDoesNotTurnAnOutageIntoADeath(t *testing.T) {
	n := virtual.New(0)
	n.Faults = sim.Faults{Rails: 2, Unplug: time.Millisecond, UnplugRails: 1, Replug: 2 * time.Second}
	p := newPair(t, n)
	p.b.link.Absent = 2
	p.connect().runFor(2 * time.Millisecond)
	require.EqualValues(t, 2, p.a.goneRails)
	p.a.toSend = 5
	p.runFor(3 * time.Second)
	require.Empty(t, p.a.failures)
	require.Equal(t, upTo(5), p.b.got)
}

func TestLostFrameIsMadeFromItsLoanUntilThatIsReclaimed(t *testing.T) {
	for _, reclaim := range []bool{false, true} {
		p := newPair(t, virtual.New(0)).connect()
		source, loan := bytes.Repeat([]byte{1}, 1000), Loan{Guard: mr.Guard{new(mr.Region)}}
		frame := p.a.Reserve()[:wire.HeaderSize+len(source)]
		copy(frame[wire.HeaderSize:], source)
		p.a.SendLent(frame, wire.KindEager, 0, &loan, source)
		p.Wires[0].Flying = nil
		want := uint32(0x02020202)
		if reclaim {
			p.a.port.ReclaimRegion(loan.Guard[0])
			want = 0x01010101
		}
		copy(source, bytes.Repeat([]byte{2}, 1000))
		p.runFor(time.Second)
		require.Equal(t, []any{[]uint32{want}, int32(0), 0}, []any{p.b.got, loan.frames, p.a.port.lent})
	}
}

// refuser is a link that reaches no host.
type refuser struct {
	*virtual.Port
	why error
}

func (r refuser) Reach(uint32) error { return r.why }

func TestLinkMayAppearWhileThePortIsOpen(t *testing.T) {
	p := newPair(t, virtual.New(0))
	a, errNoCable := p.a, errors.New("no cable")
	a.port.Init(a.port.address, a.port.Env, a)
	elsewhere := virtual.New(1)
	a.port.AddLink(refuser{elsewhere.Open(1), link.ErrOtherLink})
	a.port.AddLink(refuser{elsewhere.Open(2), errNoCable})
	chosen, why := a.port.Choose(2)
	require.Nil(t, chosen)
	require.EqualError(t, why, errNoCable.Error())

	a.port.AddLink(a.link)
	chosen, _ = a.port.Choose(2)
	a.Init(&a.port, a, p.b.port.address, chosen)
	p.connect()
	p.b.toSend = 3
	p.runUntil(func() bool { return len(a.got) == 3 })
	require.Equal(t, uint64(3), a.port.Links()[2].RxOpFrames)
}

// Version 1 differs in its greetings only by the 0 in place of the terms.
func TestVersionsThatMeetSaySo(t *testing.T) {
	for name, kind := range map[string]wire.Kind{"it dials": wire.KindHello, "it answers": wire.KindWelcome} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, virtual.New(0))
			p.a.Dial()
			frame := make([]byte, wire.HeaderSize+wire.HelloSize)
			(&wire.Header{Kind: kind, Length: uint16(len(frame)), To: p.a.port.addr, From: p.b.port.addr, Epoch: p.a.Epoch()}).Put(frame)
			(&wire.Hello{Host: 2, Epoch: 5}).Put(frame[wire.HeaderSize:])
			p.a.link.Put(0, frame)
			p.a.pass()

			require.Equal(t, []error{ErrVersion}, p.a.failures)
			require.Equal(t, 1, p.a.logs.FilterMessageSnippet("it speaks protocol version 1, and we speak 3").Len())
			last := p.Wires[len(p.Wires)-1].Flying
			require.Equal(t, wire.KindReset, wire.KindOf(last[len(last)-1].Bytes))
		})
	}
}

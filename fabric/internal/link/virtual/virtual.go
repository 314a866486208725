// Package virtual is a link in memory, on a virtual clock, for tests. Like the module, it gives each
// port one ring a rail, drops what does not fit, and answers frames for a closed port. With
// AddModules it has grants too.
package virtual

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/link"
	"odl/fabric/internal/link/sim"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/ring"
	"odl/fabric/internal/wire"
)

// Start is the time at which a network starts. Faults.Unplug counts from it.
const Start = time.Second

// Network joins every port to every other, directly or across a cluster.
type Network struct {
	Now    time.Duration
	Random *rand.Rand
	// Lossless makes it behave as shm does. It must then have no faults.
	Lossless bool
	Faults   sim.Faults
	// Cluster, if not nil, carries the frames between hosts. Its cables have their own faults.
	Cluster *sim.Network
	// Burst is the chance that a run of frames is lost.
	Burst float64
	// Slots is the size of each ring.
	Slots  int
	Memory Arena
	// Wires holds one for each rail of each route, in the order dialled.
	Wires []*Wire
	// Modules is nil in a network without grants.
	Modules *Modules

	ports map[wire.PortAddr]*Port
	// dropping is what is left of a lost run.
	dropping int
}

// New returns a network of one rail without faults.
func New(seed uint64) *Network {
	return &Network{
		Now: Start, Random: rand.New(rand.NewPCG(seed, 0)), Faults: sim.Faults{Rails: 1, Seed: seed}, Slots: 16,
		ports: map[wire.PortAddr]*Port{},
	}
}

// Clock returns Now.
func (n *Network) Clock() time.Duration { return n.Now }

// Carry delivers the frames that are due, and returns when the next one is.
func (n *Network) Carry() time.Duration {
	next := clock.Never
	for _, w := range n.Wires {
		w.Carry()
	}
	if n.Modules != nil {
		next = n.Modules.carry()
	}
	for _, w := range n.Wires {
		if len(w.Flying) > 0 {
			next = min(next, w.Flying[0].Due)
		}
	}
	return next
}

// Port returns the port that is open at an address, or nil.
func (n *Network) Port(addr wire.PortAddr) *Port { return n.ports[addr] }

// Open opens a port.
func (n *Network) Open(addr wire.PortAddr) *Port {
	p := &Port{network: n, addr: addr}
	for range n.Faults.Rails {
		control, slots := new(ring.Control), n.Memory.Take(n.Slots*ring.SlotSize)
		for at := 0; at < len(slots); at += ring.SlotSize {
			clear(slots[at:][:wire.LinkSize])
		}
		p.producers = append(p.producers, ring.NewProducer(control, slots))
		p.inboxes = append(p.inboxes, &link.Inbox{Consumer: ring.NewConsumer(control, slots)})
	}
	n.ports[addr] = p
	return p
}

// Port is a link.Link.
type Port struct {
	// Absent has a bit for each rail on which the port is not open.
	Absent    uint8
	network   *Network
	addr      wire.PortAddr
	inboxes   []*link.Inbox
	producers []ring.Producer
	grants    []*grant
}

func (p *Port) isOn(rail int) bool { return p.Absent>>rail&1 == 0 }

// Capabilities implements link.Link.
func (p *Port) Capabilities() link.Capabilities {
	return link.Capabilities{Name: "virtual", Lossless: p.network.Lossless, ReportsDeath: p.network.Lossless}
}

// Reach implements link.Link.
func (p *Port) Reach(uint32) error { return nil }

// Poll implements link.Link.
func (p *Port) Poll() []*link.Inbox { return p.inboxes }

// Inboxes implements link.Link.
func (p *Port) Inboxes() []*link.Inbox { return p.inboxes }

// SetSleeper implements link.Link. Nothing sleeps on a virtual clock.
func (p *Port) SetSleeper(int) {}

// Close implements link.Link.
func (p *Port) Close() {
	delete(p.network.ports, p.addr)
	for len(p.grants) > 0 {
		p.network.Modules.end(p.grants[0], link.End)
	}
}

// Dial implements link.Link.
func (p *Port) Dial(host uint32, port uint16, _ func()) (*link.Route, error) {
	peer := wire.NewPortAddr(uint16(host), port)
	route, err := p.dial(host, peer)
	if m := p.network.Modules; err == nil && m != nil && peer.LID() != p.addr.LID() {
		route.Grants = grantor{m, p, peer}
	}
	return route, err
}

func (n *Network) addWire(rail int, from, to wire.PortAddr) *Wire {
	w := &Wire{network: n, rail: rail, from: from, to: to}
	n.Wires = append(n.Wires, w)
	return w
}

func (p *Port) dial(host uint32, peer wire.PortAddr) (*link.Route, error) {
	n := p.network
	rails := 0
	newWire := func() *Wire {
		rails++
		return n.addWire((rails-1)%len(p.inboxes), p.addr, peer)
	}
	if n.Cluster != nil {
		return n.Cluster.Dial(uint32(p.addr.LID()), host, &n.Faults, uint64(len(n.Wires)), n.Now, func() (sim.Ring, error) { return newWire(), nil })
	}
	route := &link.Route{Returns: p.inboxes}
	for rail := range n.Faults.Rails {
		w := newWire()
		route.Rails = append(route.Rails, sim.NewRail(w, &n.Faults, rail, uint64(len(n.Wires)), Start, new(atomic.Int64)))
	}
	return route, nil
}

// Put writes a frame to the port's ring, as the module would. It reports false if the ring is full.
func (p *Port) Put(rail int, frame []byte) bool {
	slot := p.producers[rail].Slot()
	if slot != nil {
		copy(slot, frame)
		p.producers[rail].Publish()
	}
	return slot != nil
}

// Wire is one rail in one direction. It is a sim.Ring.
type Wire struct {
	Flying   []Frame
	network  *Network
	rail     int
	from, to wire.PortAddr
	// slots take turns, since a rail may add two frames of its own after the one that it is given.
	slots  [3][]byte
	pushed int
}

// Frame is a frame on its way.
type Frame struct {
	Due   time.Duration
	Bytes []byte
}

// Carry delivers the frames that are due.
func (w *Wire) Carry() {
	for len(w.Flying) > 0 && w.Flying[0].Due <= w.network.Now && w.arrive(w.Flying[0].Bytes) {
		w.Flying = w.Flying[1:]
	}
}

func (w *Wire) arrive(frame []byte) bool {
	n := w.network
	if sender := n.ports[w.from]; sender != nil && !sender.isOn(w.rail) {
		return true
	}
	if n.Modules != nil && n.Modules.take(w, frame) {
		return true
	}
	if port := n.ports[w.to]; port != nil && port.isOn(w.rail) {
		return port.Put(w.rail, frame) || !n.Lossless
	}
	if port := n.ports[w.from]; port != nil && !n.Lossless {
		notice := make([]byte, wire.HeaderSize)
		(&wire.Header{Kind: wire.KindPortGone, Length: wire.LinkSize, To: w.from, From: w.to}).Put(notice)
		port.Put(w.rail, notice)
	}
	return true
}

// Slot implements sim.Ring.
func (w *Wire) Slot() []byte {
	if len(w.Flying) >= w.network.Slots {
		return nil
	}
	slot := &w.slots[w.pushed%len(w.slots)]
	if *slot == nil {
		*slot = w.network.Memory.Take(wire.FrameSize)
	}
	return *slot
}

// PushAt implements sim.Ring.
func (w *Wire) PushAt(frame []byte, due time.Duration) {
	n := w.network
	w.pushed++
	if !n.isInBurst(&n.dropping) {
		w.Flying = append(w.Flying, Frame{due, n.Memory.Clone(frame)})
	}
}

// isInBurst reports whether the next frame is lost in a burst, of which left counts the rest.
func (n *Network) isInBurst(left *int) bool {
	if *left == 0 && n.Random.Float64() < n.Burst {
		*left = 1 + n.Random.IntN(32)
	}
	if *left == 0 {
		return false
	}
	*left--
	return true
}

// Flush implements sim.Ring.
func (w *Wire) Flush() {}

// Close implements sim.Ring.
func (w *Wire) Close() {}

// Arena hands out memory that earlier networks have used, which is most of a short test's cost saved.
// An empty one allocates.
type Arena []byte

// Take returns memory that may hold anything.
func (a *Arena) Take(size int) []byte {
	if size > len(*a) {
		return make([]byte, size)
	}
	b := (*a)[:size:size]
	*a = (*a)[size:]
	return b
}

// Align makes the next memory start so far into a page.
func (a *Arena) Align(offset int) { a.Take((offset - int(mr.Address(*a))) & (wire.FrameSize - 1)) }

// Clone returns a copy.
func (a *Arena) Clone(b []byte) []byte { return append(a.Take(len(b))[:0], b...) }

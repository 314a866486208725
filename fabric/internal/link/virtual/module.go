package virtual

// A model of the kernel module's grants. Each file follows the rules of its namesake in module/, and
// this one those of grant.c. The model panics if memory is touched that should not be.

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/link"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

// revokeWait is how long a revocation waits for a ring before the cable logs in again.
const revokeWait = 250 * time.Millisecond

// Modules are those of all a network's hosts. They work whether or not any port is polled.
type Modules struct {
	// HasDirectRings gives each cable one. A cluster has none.
	HasDirectRings bool
	// DropsBareFrames is a controller that loses every frame which it reads from a grant.
	DropsBareFrames bool
	// Refusal is the chance that memory cannot be pinned, and Lapse that a grant lapses as a frame names it.
	Refusal, Lapse float64
	// PinLimit, unless 0, bounds the bytes that one port has pinned.
	PinLimit int
	// Landed, if not nil, is called each time that bytes have been written to a port's memory.
	Landed func(port wire.PortAddr, memory []byte)
	// Seen counts events by name.
	Seen map[string]int
	// Setbacks counts the refusals to pin, the lapses, and the fetches that found a direct ring not ready.
	Setbacks int

	network *Network
	// arena is the memory whose addresses are the same in every run.
	arena  []byte
	grants map[wire.Handle]*grant
	// owners also has the grants that are gone.
	owners  map[wire.Handle]*Port
	dmabufs [][]byte
	lanes   []*lane
}

// AddModules gives the routes that are dialled from now on grants.
func (n *Network) AddModules() *Modules {
	n.Modules = &Modules{
		Seen: map[string]int{}, network: n, arena: n.Memory, grants: map[wire.Handle]*grant{}, owners: map[wire.Handle]*Port{},
	}
	return n.Modules
}

// Export makes a dma-buf of some memory, and returns its descriptor.
func (m *Modules) Export(memory []byte) int {
	m.dmabufs = append(m.dmabufs, memory)
	return len(m.dmabufs) - 1
}

func require(ok bool, broken string) {
	if !ok {
		panic("module: " + broken)
	}
}

func (m *Modules) happens(chance float64) bool { return m.network.Random.Float64() < chance }

type grant struct {
	handle   wire.Handle
	port     *Port
	peer     wire.PortAddr
	rights   link.Rights
	memory   []byte
	isDmabuf bool
	// hasEnded stops new work. isFree says that its owner has been told that nothing touches the memory.
	hasEnded, isFree bool
	// lent counts its frames that a controller holds.
	lent     int
	usage    link.Usage
	landings [wire.FetchSlots]landing
	jobs     [wire.FetchSlots]job
}

// grantor is a link.Grants.
type grantor struct {
	*Modules
	port *Port
	peer wire.PortAddr
}

func (m grantor) Grant(r link.Range, rights link.Rights) (wire.Handle, error) {
	require(len(r.Memory) > 0 && rights != 0, "a grant is empty")
	pinned := len(r.Memory)
	for _, g := range m.port.grants {
		pinned += len(g.memory)
	}
	isOverLimit := m.PinLimit != 0 && pinned > m.PinLimit
	if isOverLimit || m.happens(m.Refusal) {
		m.Seen[map[bool]string{false: "pin refused", true: "pin limit"}[isOverLimit]]++
		m.Setbacks++
		return 0, unix.ENOMEM
	}
	g := &grant{port: m.port, peer: m.peer, rights: rights, memory: r.Memory, isDmabuf: r.Dmabuf != -1}
	var start uint64
	if g.isDmabuf {
		g.memory, start = m.dmabufs[r.Dmabuf][r.Offset:][:len(r.Memory)], r.Offset
	} else if (mr.Segments{m.arena}).Overlaps(r.Memory) {
		start = mr.Address(r.Memory)
	}
	g.handle = wire.Handle(uint64(len(m.owners)+1)*wire.FrameSize + start%wire.FrameSize)
	m.grants[g.handle], m.owners[g.handle], m.port.grants = g, m.port, append(m.port.grants, g)
	return g.handle, nil
}

func (m grantor) Revoke(handle wire.Handle, ending link.Ending) link.Usage {
	g := m.grants[handle]
	require(g != nil && g.port == m.port, "a port revokes a grant that it does not have")
	usage := g.usage
	if ending != link.Keep {
		m.end(g, ending)
	}
	return usage
}

// Grants counts those that the port has.
func (p *Port) Grants() int { return len(p.grants) }

// Reaches reports whether the port has a live grant of any of the memory.
func (p *Port) Reaches(memory []byte) bool {
	return slices.ContainsFunc(p.grants, func(g *grant) bool { return !g.isFree && mr.Segments{g.memory}.Overlaps(memory) })
}

func (m *Modules) end(g *grant, ending link.Ending) {
	g.hasEnded = true
	if ending == link.Hold {
		m.Seen["held"]++
	}
	if ending == link.Settled && g.rights&link.Sink == 0 {
		require(!m.isAwaited(g), "a source is called settled while a fetch from it is open")
	} else {
		m.waitForFrames(g)
		g.isFree = true
	}
	if ending != link.Hold {
		delete(m.grants, g.handle)
		g.port.grants = slices.DeleteFunc(g.port.grants, func(other *grant) bool { return other == g })
	}
}

func (m *Modules) isAwaited(source *grant) bool {
	peer := m.network.ports[source.peer]
	return peer != nil && slices.ContainsFunc(peer.grants, func(sink *grant) bool {
		return !sink.hasEnded && slices.ContainsFunc(sink.landings[:], func(l landing) bool {
			return l.state != closed && l.report.Source == source.handle
		})
	})
}

// waitForFrames lets time pass, in which no port runs.
func (m *Modules) waitForFrames(g *grant) {
	n := m.network
	for limit := n.Now + revokeWait; g.lent > 0; {
		m.Seen["revocation waits"]++
		next := m.carry()
		switch {
		case g.lent == 0:
		case next > limit:
			n.Now = limit
			m.Relogin()
		default:
			n.Now = next
		}
	}
}

// find returns the grant that a frame names, which may have ended, or nil.
func (m *Modules) find(handle wire.Handle, f *frame) *grant {
	g := m.grants[handle]
	if g == nil || g.port.addr != f.to || f.from != g.peer && f.from != f.to {
		return nil
	}
	if !g.isDmabuf && !g.hasEnded && m.happens(m.Lapse) {
		m.lapse(g)
	}
	return g
}

func (m *Modules) lapse(g *grant) {
	g.hasEnded = true
	m.Seen["lapse"]++
	m.Setbacks++
}

// Remap ends the port's grants of some memory, as a change to its mapping does.
func (p *Port) Remap(memory []byte) {
	for _, g := range p.grants {
		if (mr.Segments{g.memory}).Overlaps(memory) {
			p.network.Modules.lapse(g)
		}
	}
}

func (g *grant) allows(right link.Rights, offset, length uint32) bool {
	return !g.hasEnded && g.rights&right != 0 && length > 0 && length <= wire.MaxFetch && int(offset)+int(length) <= len(g.memory)
}

func (m *Modules) read(g *grant, offset, size uint32) []byte {
	require(!g.isFree, "a grant is read after its revocation")
	return m.network.Memory.Clone(g.memory[offset:][:size])
}

// write stores a frame's bytes. Markers on a direct ring belong to nobody.
func (m *Modules) write(g *grant, offset uint32, f *frame) {
	require(!g.isFree && int(offset)+len(f.bytes) <= len(g.memory), "bytes land outside a live grant")
	require(f.from == 0 || f.from == g.peer && m.owners[f.Sink] == g.port, "one port's bytes land in another's pages")
	memory := g.memory[offset:][:len(f.bytes)]
	copy(memory, f.bytes)
	if m.Landed != nil {
		m.Landed(g.port.addr, memory)
	}
}

// carry does all that is due, and returns when more is.
func (m *Modules) carry() time.Duration {
	for _, l := range m.lanes {
		l.receive()
	}
	next := clock.Never
	for _, l := range m.lanes {
		l.direct.postLandings()
	}
	for _, l := range m.lanes {
		next = min(next, l.transmit())
	}
	return next
}

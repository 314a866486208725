package fabric

import (
	"fmt"
	"slices"

	"odl/fabric/internal/mr"
)

// Access is a set of rights that peers have.
type Access uint8

// The rights. An atomic operation on a QueuePair needs AllowAtomic alone. An addressed one needs
// AllowRead if it has a Result, and AllowWrite unless it is a Load.
const (
	AllowRead Access = 1 << iota
	AllowWrite
	AllowAtomic
)

// Domain is a set of regions. Any number of endpoints and queue pairs may share it.
type Domain struct{ regions mr.Table }

// NewDomain returns an empty domain.
func NewDomain() *Domain { return &Domain{} }

// RegionConfig describes memory to register.
type RegionConfig struct {
	// Memory is addressed as if its segments lay end to end, the first byte at Base.
	Memory [][]byte
	Base   uint64
	// Alias, unless it is 0, is a second address for the first byte. Where the ranges overlap, Base holds.
	Alias  uint64
	Access Access
	// Key is the caller's choice, unless KeyBits asks for a random nonzero one of 32 or 64 bits.
	Key     uint64
	KeyBits int
	// Notify reports every addressed access by a peer, with Cookie.
	Notify bool
	Cookie Cookie
	// Opaque, if not nil, has the bytes. Memory is then one segment that only gives them addresses.
	// An operation on it must list the region.
	Opaque *Opaque
}

// Opaque is a dma-buf that the processor cannot map. Its bytes can cross only a cable to a neighbour.
// To land in it they must start a page, and the cable must have a direct ring. They cannot come from an
// addressed write, nor from a message of up to 32 KiB of ordinary memory that is not Matched.
type Opaque struct {
	// Dmabuf is its descriptor, which stays open until the region is closed.
	Dmabuf int
	Offset uint64
}

// Region is registered memory.
type Region struct {
	memory mr.Region
	domain *Domain
	notify bool
	cookie Cookie
}

// Register makes memory reachable. It pins nothing: long transfers do, while they last.
func (d *Domain) Register(config RegionConfig) (*Region, error) {
	if len(config.Memory) > MaxSegments || config.Opaque != nil && len(config.Memory) != 1 {
		return nil, ErrTooLong
	}
	length := mr.Segments(config.Memory).Length()
	if config.KeyBits < 0 || config.KeyBits > 64 || length > 0 && config.Base+length-1 < config.Base {
		return nil, fmt.Errorf("%w: the region's key size or addresses are out of range", ErrInvalid)
	}
	r := &Region{domain: d, notify: config.Notify, cookie: config.Cookie}
	m := &r.memory
	m.Owner, m.Memory, m.Base, m.Alias = r, slices.Clone(config.Memory), config.Base, config.Alias
	m.Key, m.Access = config.Key, uint8(config.Access)
	if config.Opaque != nil {
		m.IsOpaque, m.Dmabuf, m.DmabufOffset = true, config.Opaque.Dmabuf, config.Opaque.Offset
	}
	for {
		if config.KeyBits != 0 {
			m.Key = max(1, unguessable()>>(64-config.KeyBits))
		}
		if d.regions.Add(m) {
			return r, nil
		}
		if config.KeyBits == 0 {
			return nil, ErrKeyInUse
		}
	}
}

// Lookup returns the region that has a key, or nil. It takes no lock.
func (d *Domain) Lookup(key uint64) *Region {
	if m := d.regions.Lookup(key); m != nil {
		return m.Owner.(*Region)
	}
	return nil
}

// Key returns the region's key.
func (r *Region) Key() uint64 { return r.memory.Key }

// Cookie returns the cookie that the region was registered with.
func (r *Region) Cookie() Cookie { return r.cookie }

// Slice returns the memory at an address, if it lies within one segment.
func (r *Region) Slice(address, length uint64) ([]byte, bool) { return r.memory.Slice(address, length) }

// Close ends all access: once it returns, the memory is not touched through this region again.
// It must not be called from a Handler.
func (r *Region) Close() {
	r.domain.regions.Remove(&r.memory)
	// Memory is touched only under an endpoint's lock, after a look at its regions. What remains are
	// frames that would be read from the region again if they were lost, and grants.
	for _, e := range openEndpoints() {
		e.locked(func() { e.forgetRegion(&r.memory) })
	}
}

func (e *Endpoint) forgetRegion(r *mr.Region) {
	e.port.ReclaimRegion(r)
	if e.grants.all.Len() > 0 && !e.closed {
		e.revokeRegion(r)
		e.endPost(0)
	}
}

// CloseRegion is Region.Close, except that a message which the endpoint has half sent from the region
// is finished from a copy, and so does not take its connection with it. Only an eager message can be
// half sent, so the copy is short.
func (e *Endpoint) CloseRegion(r *Region) {
	e.locked(func() {
		e.port.ReclaimRegion(&r.memory)
		for _, p := range e.connected {
			op := p.main.queue.First()
			if op != nil && op.verb == Send && op.started && slices.Contains(op.loan.Guard, &r.memory) {
				p.conn.Reclaim(&op.loan)
				op.copyIn(&e.pool)
			}
		}
		r.memory.Close()
	})
	r.Close()
}

// appendGuard adds the regions of an Op or a Receive to a guard.
func appendGuard(guard mr.Guard, regions []*Region) mr.Guard {
	for _, r := range regions {
		if r == nil {
			guard = append(guard, nil)
		} else {
			guard = append(guard, &r.memory)
		}
	}
	return guard
}

package link

import (
	"sync/atomic"

	"odl/fabric/internal/wire"
)

// Rights say whether a grant may be a source, a sink, or both.
type Rights uint32

// The rights.
const (
	Source Rights = 1 << iota
	Sink
)

// MaxGrant is the longest range that a grant holds.
const MaxGrant = 1<<32 - 1

// Range is memory to grant.
type Range struct {
	Memory []byte
	// Dmabuf, unless it is -1, is the descriptor of a dma-buf that has the bytes from Offset on.
	// Memory then only gives their number.
	Dmabuf int
	Offset uint64
}

// Ending says how far Revoke goes.
type Ending uint32

// The endings.
const (
	// End returns once nothing can touch the memory.
	End Ending = 0
	// Keep only reads the counters.
	Keep Ending = 1
	// Settled is End for a grant whose fetches are all over. It does not wait for a stuck cable.
	Settled Ending = 2
	// Hold is End, but the module still repeats the grant's last reports until End follows.
	Hold Ending = 4
)

// Usage counts the bytes that have been read from a grant, and that have landed in it, by way.
type Usage struct{ Sent, Landed [wire.Ways]uint64 }

// Grants shows memory to the module, which then moves bytes to and from one peer's grants as
// fetches tell it. A grant may lapse at any time, after which its fetches are refused.
type Grants interface {
	Grant(Range, Rights) (wire.Handle, error)
	Revoke(wire.Handle, Ending) Usage
}

// Server is a Grants that counts the fetches of peers that have landed in the port's grants.
type Server interface {
	// Served returns the count, which is valid until the link closes.
	Served() *atomic.Uint32
}

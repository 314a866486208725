// Package mr is the core's memory: regions and their keys, buffers in pieces, and copies that
// survive unmapped memory. It knows nothing of messages or queue pairs.
package mr

import (
	"sync"
	"sync/atomic"
)

// Region is registered memory. Its fields do not change once it is in a Table. The zero value is an
// empty region, which can still be closed.
type Region struct {
	// Owner is the caller's to use.
	Owner any
	// Memory is addressed as if its first byte were at Base, and also at Alias unless that is 0.
	Memory      Segments
	Base, Alias uint64
	Key         uint64
	// Access has a bit for each right that peers have.
	Access uint8
	// IsOpaque says that the processor must not touch Memory, which is one segment. Its bytes are those
	// of the descriptor Dmabuf, from DmabufOffset on.
	IsOpaque     bool
	Dmabuf       int
	DmabufOffset uint64

	length uint64
	closed atomic.Bool
}

// Close makes the region unusable. A copy that has already checked it may still be running.
func (r *Region) Close() { r.closed.Store(true) }

// offset returns how far into the region an address is, which may be past its end.
func (r *Region) offset(address uint64) uint64 {
	if offset := address - r.Base; offset <= r.length || r.Alias == 0 {
		return offset
	}
	return address - r.Alias
}

// Covers reports whether a range lies within the region.
func (r *Region) Covers(address, length uint64) bool {
	offset := r.offset(address)
	return offset <= r.length && length <= r.length-offset
}

// AppendRange appends the pieces of a range that the region covers to list.
func (r *Region) AppendRange(list Segments, address, length uint64) Segments {
	return r.Memory.AppendRange(list, r.offset(address), length)
}

// Window widens a range that the region covers to whole windows of a size, as far as the region goes.
func (r *Region) Window(address, length, size uint64) (start, windowLength uint64) {
	offset := r.offset(address)
	first, end := offset/size*size, min((offset+length+size-1)/size*size, r.length)
	return address - (offset - first), end - first
}

// Slice returns the memory at an address, if it lies within one segment.
func (r *Region) Slice(address, length uint64) ([]byte, bool) {
	if !r.Covers(address, length) {
		return nil, false
	}
	memory := r.Memory.Contiguous(r.offset(address), length)
	return memory, uint64(len(memory)) == length
}

// Table finds regions by key. It is safe for concurrent use, and a lookup takes no lock.
type Table struct {
	regions sync.Map
	// recent holds regions by the low bits of their keys, since the map costs 30 ns a lookup.
	recent [64]atomic.Pointer[Region]
}

// Add adds a region, unless its key is taken.
func (t *Table) Add(r *Region) bool {
	r.length = r.Memory.Length()
	_, taken := t.regions.LoadOrStore(r.Key, r)
	return !taken
}

// Remove closes a region, and frees its key.
func (t *Table) Remove(r *Region) {
	r.Close()
	t.regions.CompareAndDelete(r.Key, r)
}

// Lookup returns the region that has a key, or nil.
func (t *Table) Lookup(key uint64) *Region {
	recent := &t.recent[key%uint64(len(t.recent))]
	if r := recent.Load(); r != nil && r.Key == key && !r.closed.Load() {
		return r
	}
	if r, ok := t.regions.Load(key); ok {
		recent.Store(r.(*Region))
		return r.(*Region)
	}
	return nil
}

// Authorize returns the region if a peer may use that range of it with those rights, or else nil.
func (t *Table) Authorize(key, address, length uint64, access uint8) *Region {
	if r := t.Lookup(key); r != nil && r.Access&access == access && r.Covers(address, length) {
		return r
	}
	return nil
}

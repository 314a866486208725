package mr

import "odl/internal/fault"

// Guard lists the regions that hold a buffer. Regions are not pinned, so their owner may close or
// unmap them at any time. An empty Guard is for memory that the caller vouches for.
type Guard []*Region

// IsOpen reports whether the memory is still registered. A nil region never was.
func (g Guard) IsOpen() bool {
	for _, r := range g {
		if r == nil || r.closed.Load() {
			return false
		}
	}
	return true
}

func (g Guard) isTouchable() bool {
	for _, r := range g {
		if r == nil || r.closed.Load() || r.IsOpaque {
			return false
		}
	}
	return true
}

// IsOpaque reports whether any of the memory is out of the processor's reach.
func (g Guard) IsOpaque() bool {
	for _, r := range g {
		if r != nil && r.IsOpaque {
			return true
		}
	}
	return false
}

// Locate returns the dma-buf that has a piece of the memory, and where it is in that. It is -1 unless
// the piece is opaque.
func (g Guard) Locate(piece []byte) (dmabuf int, offset uint64) {
	for _, r := range g {
		if r != nil && r.IsOpaque && r.Memory.Overlaps(piece) {
			return r.Dmabuf, r.DmabufOffset + Address(piece) - Address(r.Memory[0])
		}
	}
	return -1, 0
}

// Touch runs a copy to or from the memory, and reports false if the memory is gone, or opaque.
func (g Guard) Touch(copyBytes func()) bool {
	if len(g) == 0 {
		copyBytes()
		return true
	}
	return g.isTouchable() && fault.Guard(copyBytes)
}

// Fill is Touch for bytes that the program has asked for: a message, or the result of its own
// request. They pass a write barrier that the program keeps on the buffer.
func (g Guard) Fill(copyBytes func()) bool {
	if len(g) == 0 {
		copyBytes()
		return true
	}
	return g.isTouchable() && fault.GuardFill(copyBytes)
}

// Salvage copies from the memory even if its region is being closed. It reports false if the memory
// is no longer mapped.
func (g Guard) Salvage(dst, src []byte) bool {
	if len(g) == 0 {
		copy(dst, src)
		return true
	}
	return fault.Guard(func() { copy(dst, src) })
}

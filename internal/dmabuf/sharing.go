package dmabuf

import (
	"sync"
	"sync/atomic"
)

// sharing is what the mappings of one dma-buf have in common. Where an exporter bounces or
// invalidates, a start discards what the CPU has written since the last end, so a bracket that
// opens inside a Write bracket shares its start.
type sharing struct {
	// starting is held across a start, so that nobody shares one that is still going on.
	starting sync.Mutex
	// writers counts the open Write brackets.
	writers  atomic.Int32
	inode    uint64
	mappings int
}

var mapped = struct {
	sync.Mutex
	byInode map[uint64]*sharing
}{byInode: map[uint64]*sharing{}}

func share(inode uint64) *sharing {
	mapped.Lock()
	defer mapped.Unlock()
	s := mapped.byInode[inode]
	if s == nil {
		s = &sharing{inode: inode}
		mapped.byInode[inode] = s
	}
	s.mappings++
	return s
}

func (s *sharing) leave() {
	mapped.Lock()
	defer mapped.Unlock()
	if s.mappings--; s.mappings == 0 {
		delete(mapped.byInode, s.inode)
	}
}

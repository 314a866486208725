package bridge

import (
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// minMapped is the least data that gets a mapping of its own. That goes back to the kernel as soon as
	// the value does, where the garbage collector would let the process grow to twice its limit.
	minMapped = 64 << 10
	// valueOverhead is about what a value costs besides its bytes.
	valueOverhead = 256
)

// value does not change once it is stored.
type value struct {
	key            string
	metadata, data []byte
	// cost is what it counts against the limit.
	cost int64
	// users counts the store, and the calls that are filling or sending it.
	users int
}

// store holds values within a limit. A value counts from before its memory is allocated until that is freed,
// so one that is being replaced or sent counts too.
type store struct {
	limit int64

	mu     sync.Mutex
	values map[string]*value
	// used is the cost of all values, and dataBytes the data of those that have a key.
	used, dataBytes int64
}

// allocate returns a value for the caller to fill and release, or nil if there is no room.
func (s *store) allocate(r request) *value {
	if r.length > s.limit {
		return nil
	}
	v := &value{key: r.key, metadata: r.metadata, users: 1}
	v.cost = int64(len(r.key)+len(r.metadata)+valueOverhead) + r.length
	if r.length >= minMapped {
		v.cost += -r.length & int64(unix.Getpagesize()-1)
	}
	if !s.charge(v.cost) {
		return nil
	}
	if r.length < minMapped {
		v.data = make([]byte, r.length)
		return v
	}
	data, err := unix.Mmap(-1, 0, int(r.length), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		s.release(v)
		return nil
	}
	_ = unix.Madvise(data, unix.MADV_HUGEPAGE) // it only saves page faults
	v.data = data
	return v
}

func (s *store) charge(cost int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	fits := cost <= s.limit-s.used
	if fits {
		s.used += cost
	}
	return fits
}

// release drops a user of a value, which may be nil.
func (s *store) release(v *value) {
	if v == nil {
		return
	}
	s.mu.Lock()
	v.users--
	isLast := v.users == 0
	s.mu.Unlock()
	if isLast {
		if len(v.data) >= minMapped {
			_ = unix.Munmap(v.data) // it fails only for memory that is not a mapping
		}
		s.charge(-v.cost)
	}
}

// set gives a key a value, or with nil none. It reports whether the key had one.
func (s *store) set(key string, v *value) bool {
	s.mu.Lock()
	old := s.values[key]
	if old != nil {
		s.dataBytes -= int64(len(old.data))
		delete(s.values, key)
	}
	if v != nil {
		v.users++
		s.dataBytes += int64(len(v.data))
		s.values[key] = v
	}
	s.mu.Unlock()
	s.release(old)
	return old != nil
}

// find returns a key's value for the caller to release, or nil.
func (s *store) find(key string) *value {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.values[key]
	if v != nil {
		v.users++
	}
	return v
}

func (s *store) keys() []string {
	s.mu.Lock()
	keys := slices.Collect(maps.Keys(s.values))
	s.mu.Unlock()
	slices.Sort(keys)
	return keys
}

func (s *store) usage() (dataBytes int64, keys int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dataBytes, len(s.values)
}

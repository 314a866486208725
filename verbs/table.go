package verbs

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// table finds an object's Go half from the handle in its C half, since C may keep no Go pointer.
// get takes no lock; the other methods need device.control.
type table[T any] struct {
	slots atomic.Pointer[[]*T]
	free  []uint32
}

func (t *table[T]) get(handle uint32) *T { return (*t.slots.Load())[handle] }

func (t *table[T]) snapshot() []*T {
	if slots := t.slots.Load(); slots != nil {
		return *slots
	}
	return nil
}

// room fails if the table already holds limit objects.
func (t *table[T]) room(limit int, kind string) error {
	if len(t.snapshot())-len(t.free) >= limit {
		return refuse(unix.ENOMEM, "a process may have %d %s", limit, kind)
	}
	return nil
}

func (t *table[T]) add(object *T) uint32 {
	slots := t.snapshot()
	if last := len(t.free) - 1; last >= 0 {
		handle := t.free[last]
		t.free, slots[handle] = t.free[:last], object
		return handle
	}
	slots = append(slots, object)
	t.slots.Store(&slots)
	return uint32(len(slots) - 1)
}

func (t *table[T]) remove(handle uint32) {
	t.snapshot()[handle] = nil
	t.free = append(t.free, handle)
}

// all yields every object. The loop may remove them.
func (t *table[T]) all(yield func(*T) bool) {
	for _, object := range t.snapshot() {
		if object != nil && !yield(object) {
			return
		}
	}
}

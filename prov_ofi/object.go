package ofi

import (
	"sync"
	"sync/atomic"
)

// object is the Go half of a fid.
type object interface {
	// busy reports whether another object still depends on this one.
	busy() bool
	close()
}

type binder interface {
	bind(other object, flags word) error
}

type controller interface {
	control(command int, arg pointer) error
}

type waitable interface {
	tryWait() error
}

// users counts the objects that depend on the one that embeds it.
type users struct{ n atomic.Int64 }

func (u *users) hold()      { u.n.Add(1) }
func (u *users) release()   { u.n.Add(-1) }
func (u *users) busy() bool { return u.n.Load() > 0 }

// table is an array that grows, and is read without a lock. Its writers exclude each other.
type table[T any] struct {
	slots atomic.Pointer[[]atomic.Pointer[T]]
}

func (t *table[T]) get(i uint64) *T {
	if slots := t.slots.Load(); slots != nil && i < uint64(len(*slots)) {
		return (*slots)[i].Load()
	}
	return nil
}

func (t *table[T]) set(i uint64, value *T) {
	var slots []atomic.Pointer[T]
	if old := t.slots.Load(); old != nil {
		slots = *old
	}
	if i >= uint64(len(slots)) {
		grown := make([]atomic.Pointer[T], 2*i+16)
		for j := range slots {
			grown[j].Store(slots[j].Load())
		}
		slots = grown
		t.slots.Store(&grown)
	}
	slots[i].Store(value)
}

// objects gives each object a handle for its C half to keep.
var objects struct {
	table[object]
	sync.Mutex
	free []uint32
	next uint32
}

// lookup returns the object that has a handle. It must be open, and a T.
func lookup[T any](handle uint32) T { return (*objects.get(uint64(handle))).(T) }

// publish gives c a handle, then opens its Go half.
func publish(c *cObject, open func() (object, error)) error {
	handle := (*uint32)(&c.handle)
	objects.Lock()
	if last := len(objects.free) - 1; last >= 0 {
		*handle, objects.free = objects.free[last], objects.free[:last]
	} else {
		*handle = objects.next
		objects.next++
	}
	objects.Unlock()

	o, err := open()
	if err != nil {
		recycle(*handle)
		return err
	}
	objects.Lock()
	defer objects.Unlock()
	objects.set(uint64(*handle), &o)
	return nil
}

func retire(handle uint32) error {
	o := lookup[object](handle)
	if o.busy() {
		return errBusy
	}
	o.close()
	recycle(handle)
	return nil
}

func recycle(handle uint32) {
	objects.Lock()
	defer objects.Unlock()
	objects.set(uint64(handle), nil)
	objects.free = append(objects.free, handle)
}

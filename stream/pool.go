package stream

import "math/bits"

// queue is a first-in first-out ring that grows.
type queue[T any] struct {
	ring         []T
	head, length int
}

func (q *queue[T]) push(item T) {
	if q.length == len(q.ring) {
		grown := make([]T, max(8, 2*q.length))
		copy(grown[copy(grown, q.ring[q.head:]):], q.ring[:q.head])
		q.ring, q.head = grown, 0
	}
	q.ring[(q.head+q.length)&(len(q.ring)-1)] = item
	q.length++
}

func (q *queue[T]) at(i int) T { return q.ring[(q.head+i)&(len(q.ring)-1)] }

func (q *queue[T]) pop() (item T) {
	item, q.ring[q.head] = q.ring[q.head], item
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.length--
	return item
}

// remove takes out the items that unwanted reports, and keeps the order of the rest.
func (q *queue[T]) remove(unwanted func(T) bool) {
	for range q.length {
		if item := q.pop(); !unwanted(item) {
			q.push(item)
		}
	}
}

// slab hands out zeroed objects, each with a number that can travel in a cookie.
type slab[T any] struct {
	all  []*T
	free []uint64
}

func (s *slab[T]) get() (*T, uint64) {
	if len(s.free) == 0 {
		s.free = append(s.free, uint64(len(s.all)))
		s.all = append(s.all, new(T))
	}
	number := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return s.all[number], number
}

func (s *slab[T]) put(number uint64) {
	var zero T
	*s.all[number] = zero
	s.free = append(s.free, number)
}

// maxSpare bounds the bytes that a handle keeps for later messages.
const maxSpare = 64 << 20

// buffers recycles message buffers, whose capacities are powers of two.
type buffers struct {
	free  [32][][]byte
	spare int
}

func (b *buffers) get(length int) []byte {
	class := bits.Len(uint(length - 1))
	list := b.free[class]
	if len(list) == 0 {
		return make([]byte, length, 1<<class)
	}
	buffer := list[len(list)-1]
	list[len(list)-1] = nil
	b.free[class] = list[:len(list)-1]
	b.spare -= cap(buffer)
	return buffer[:length]
}

func (b *buffers) put(buffer []byte) {
	if buffer != nil && b.spare+cap(buffer) <= maxSpare {
		class := bits.Len(uint(cap(buffer) - 1))
		b.free[class] = append(b.free[class], buffer)
		b.spare += cap(buffer)
	}
}

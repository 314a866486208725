// Package match pairs messages with receives, in MPI's order: a message takes the oldest receive
// that accepts it, and a receive the oldest message.
//
// Entries are hashed by tag, and by tag and source, so exact tags match in constant time. MPI
// libraries ignore a few protocol bits even in an exact tag; the table learns which, and leaves
// them out of the hash. Receives that ignore more are searched in order. Most programs match the
// oldest entry every time, so nothing is hashed until that fails.
package match

import (
	"iter"
	"math/bits"
)

// AnySource is the source of a receive that accepts every sender.
const AnySource = 0

// maxLooseBits bounds the learnt bits, and so the tags that share a chain.
const maxLooseBits = 6

// Entry is a receive or a message. It is embedded in its Value, so the table allocates nothing.
type Entry[T any] struct {
	Value       T
	Source      uint32
	Tag, Ignore uint64

	order uint64
	links [3]links[T]
}

type links[T any] struct {
	chain      *chain[T]
	prev, next *Entry[T]
}

// Which of an entry's links a chain uses.
const (
	inAll = iota
	inTags
	inSources
)

type chain[T any] struct{ head, tail *Entry[T] }

func (c *chain[T]) append(e *Entry[T], link int) {
	e.links[link] = links[T]{chain: c, prev: c.tail}
	if c.tail == nil {
		c.head = e
	} else {
		c.tail.links[link].next = e
	}
	c.tail = e
}

func (e *Entry[T]) unlink(link int) {
	l := &e.links[link]
	if l.chain == nil {
		return
	}
	if l.prev == nil {
		l.chain.head = l.next
	} else {
		l.prev.links[link].next = l.next
	}
	if l.next == nil {
		l.chain.tail = l.prev
	} else {
		l.next.links[link].prev = l.prev
	}
	l.chain = nil
}

func (e *Entry[T]) accepts(source uint32, tag uint64) bool {
	return (e.Tag^tag)&^e.Ignore == 0 && (e.Source == AnySource || e.Source == source)
}

// side holds the receives, or the messages.
type side[T any] struct {
	all           chain[T]
	count         int
	tags, sources []chain[T]
	// wild holds the receives that no hash can find.
	wild chain[T]
	// fresh is the oldest entry that is not hashed yet. Those after it are not either.
	fresh *Entry[T]
}

func bucket[T any](chains []chain[T], key uint64, source uint32) *chain[T] {
	high, low := bits.Mul64(key^uint64(source)*0xd6e8feb86659fd93^0xa0761d6478bd642f, 0x9e3779b97f4a7c15)
	return &chains[(high^low)&uint64(len(chains)-1)]
}

func (s *side[T]) entries(yield func(T) bool) {
	for e := s.all.head; e != nil; {
		next := e.links[inAll].next
		if !yield(e.Value) {
			return
		}
		e = next
	}
}

// Table holds the receives and messages that found no partner. The zero value is empty.
type Table[T any] struct {
	receives, messages side[T]
	loose, order       uint64
}

// AddReceive adds a receive for which FindMessage found nothing.
func (t *Table[T]) AddReceive(e *Entry[T]) { t.add(&t.receives, e) }

// AddMessage adds a message for which FindReceive found nothing.
func (t *Table[T]) AddMessage(e *Entry[T]) { t.add(&t.messages, e) }

func (t *Table[T]) add(s *side[T], e *Entry[T]) {
	t.order++
	e.order = t.order
	s.all.append(e, inAll)
	if s.count++; s.fresh == nil {
		s.fresh = e
	}
}

// catchUp hashes the fresh entries.
func (t *Table[T]) catchUp(s *side[T]) {
	if s == &t.receives {
		for e := s.fresh; e != nil; e = e.links[inAll].next {
			t.learn(e.Ignore)
		}
	}
	if s.count > len(s.tags) {
		s.unhash(max(64, 2<<bits.Len(uint(s.count))))
	}
	for ; s.fresh != nil; s.fresh = s.fresh.links[inAll].next {
		t.index(s, s.fresh)
	}
}

func (t *Table[T]) index(s *side[T], e *Entry[T]) {
	key, message := e.Tag&^t.loose, s == &t.messages
	if !message && e.Ignore&^t.loose != 0 {
		s.wild.append(e, inTags)
		return
	}
	if message || e.Source == AnySource {
		bucket(s.tags, key, AnySource).append(e, inTags)
	}
	if e.Source != AnySource {
		bucket(s.sources, key, e.Source).append(e, inSources)
	}
}

// unhash makes every entry fresh again, with empty chains of a new size.
func (s *side[T]) unhash(size int) {
	s.tags, s.sources, s.wild, s.fresh = make([]chain[T], size), make([]chain[T], size), chain[T]{}, s.all.head
	for e := s.all.head; e != nil; e = e.links[inAll].next {
		e.links[inTags].chain, e.links[inSources].chain = nil, nil
	}
}

func (t *Table[T]) learn(ignore uint64) {
	if ignore&^t.loose != 0 && bits.OnesCount64(t.loose|ignore) <= maxLooseBits {
		t.loose |= ignore
		t.receives.unhash(len(t.receives.tags))
		t.messages.unhash(len(t.messages.tags))
	}
}

// RemoveReceive takes a receive out of the table.
func (t *Table[T]) RemoveReceive(e *Entry[T]) { t.receives.remove(e) }

// RemoveMessage takes a message out of the table.
func (t *Table[T]) RemoveMessage(e *Entry[T]) { t.messages.remove(e) }

func (s *side[T]) remove(e *Entry[T]) {
	if s.fresh == e {
		s.fresh = e.links[inAll].next
	} else {
		e.unlink(inTags)
		e.unlink(inSources)
	}
	e.unlink(inAll)
	s.count--
}

// OldestReceive returns the oldest receive of all if it accepts a message, or else nil.
func (t *Table[T]) OldestReceive(source uint32, tag uint64) *Entry[T] {
	if e := t.receives.all.head; e != nil && e.accepts(source, tag) {
		return e
	}
	return nil
}

// FindReceive returns the oldest receive that accepts a message, or nil.
func (t *Table[T]) FindReceive(source uint32, tag uint64) *Entry[T] {
	s := &t.receives
	if oldest := t.OldestReceive(source, tag); oldest != nil || s.count == 0 {
		return oldest
	}
	t.catchUp(s)
	var best *Entry[T]
	search := func(c *chain[T], link int) {
		for e := c.head; e != nil && (best == nil || e.order < best.order); e = e.links[link].next {
			if e.accepts(source, tag) {
				best = e
			}
		}
	}
	search(bucket(s.sources, tag&^t.loose, source), inSources)
	search(bucket(s.tags, tag&^t.loose, AnySource), inTags)
	search(&s.wild, inTags)
	return best
}

// FindMessage returns the oldest message that a receive accepts, or nil.
func (t *Table[T]) FindMessage(receive *Entry[T]) *Entry[T] {
	s := &t.messages
	if oldest := s.all.head; oldest == nil || receive.accepts(oldest.Source, oldest.Tag) {
		return oldest
	}
	t.learn(receive.Ignore)
	t.catchUp(s)
	c, link := &s.all, inAll
	if receive.Ignore&^t.loose == 0 {
		if c, link = bucket(s.tags, receive.Tag&^t.loose, AnySource), inTags; receive.Source != AnySource {
			c, link = bucket(s.sources, receive.Tag&^t.loose, receive.Source), inSources
		}
	}
	for e := c.head; e != nil; e = e.links[link].next {
		if receive.accepts(e.Source, e.Tag) {
			return e
		}
	}
	return nil
}

// Receives visits the receives, oldest first. The loop may remove the one that it is at.
func (t *Table[T]) Receives() iter.Seq[T] { return t.receives.entries }

// Messages is Receives for the messages.
func (t *Table[T]) Messages() iter.Seq[T] { return t.messages.entries }

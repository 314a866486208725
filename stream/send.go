package stream

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/dmabuf"
	"odl/internal/fifo"
)

// minBorrowed is the length from which a blocking send waits for delivery instead of copying.
// It is where the core begins to send straight from the caller's pages.
const minBorrowed = 256 << 10

// destination is a stream at the other end.
type destination struct {
	// holder is the peer that has the stream, if open, or that last had it.
	holder *peer
	open   bool
	// gone says why the holder left. Sends fail with it until a new peer comes.
	gone unix.Errno
	// refused is the stream that got EAGAIN, until it closes or a send succeeds.
	refused *stream
	// early holds the messages sent while nobody has the stream. earlyCost is their share of a window.
	early     fifo.Queue[*outgoing]
	earlyCost int
}

// outgoing is a message that was sent. It lives while it is in flight to a peer, or kept as early.
type outgoing struct {
	number      uint64
	source, dst uint8
	data        []byte
	borrowed    bool // data is the caller's, who holds a reference
	reported    bool
	references  int
	// mapping, unless nil, is the opaque buffer that has data. Such a message is reported with its
	// outcome, and only once no peer can read it any more.
	mapping *lent
	outcome unix.Errno
}

func (m *outgoing) closeMapping() {
	if m.mapping != nil {
		_ = m.mapping.close(dmabuf.Read) // nothing was written, so there is nothing to lose
	}
}

// newOutgoing returns a message with one reference, which is the caller's.
func (d *device) newOutgoing(s *stream, dst uint8, data []byte) *outgoing {
	m, number := d.outgoing.New()
	*m = outgoing{number: number, source: s.id, dst: dst, data: data, references: 1}
	return m
}

// sendMapped is send for a dma-buf.
func (d *device) sendMapped(s *stream, dst uint8, mapping *lent) unix.Errno {
	if mapping.isOpaque() {
		return d.sendOpaque(s, dst, mapping)
	}
	return d.send(s, dst, mapping.Bytes())
}

// send queues a message once its destination has room.
func (d *device) send(s *stream, dst uint8, data []byte) unix.Errno {
	if errno := d.waitForRoom(s, dst); errno != 0 {
		return errno
	}
	to := &d.destinations[dst]
	m := d.newOutgoing(s, dst, data)
	m.borrowed = to.open && len(data) >= minBorrowed && !d.ready.nonblocking()
	if !m.borrowed {
		m.data = d.buffers.Get(len(data))
		copy(m.data, data)
	}
	d.enqueue(m)
	var errno unix.Errno
	if m.borrowed {
		// Not even a signal may end this wait while the endpoint reads the caller's memory.
		for d.wait(&d.waiters[s.id], 0, func() bool { return m.references == 1 || d.stopped }) != 0 {
		}
		if m.references > 1 {
			return unix.ECANCELED
		} else if !m.reported {
			errno = cmp.Or(to.gone, unix.EPIPE)
		}
	}
	d.release(m, errno)
	return errno
}

// enqueue sends a message to its destination's holder, or as an early one to every peer.
func (d *device) enqueue(m *outgoing) {
	d.streams[m.source].undelivered++
	d.undelivered++
	if m.source == doubleStream {
		d.double.tx.submit(len(m.data))
	}
	to := &d.destinations[m.dst]
	if to.open {
		d.transmit(to.holder, m)
		return
	}
	m.references++
	to.early.Push(m)
	to.earlyCost += len(m.data) + socket.Overhead
	for _, p := range d.peers {
		d.transmit(p, m)
	}
}

func (d *device) waitForRoom(s *stream, dst uint8) unix.Errno {
	to, generation := &d.destinations[dst], s.generation
	canceled := func() bool { return s.generation != generation || d.closing }
	ready := func() bool { return canceled() || to.gone != 0 || d.hasRoom(dst) }
	d.progress()
	if !ready() && d.ready.nonblocking() {
		to.refused = s
		return unix.EAGAIN
	}
	switch errno := d.wait(&d.waiters[dst], 0, ready); {
	case errno != 0:
		return errno
	case canceled():
		return unix.ECANCELED
	}
	to.refused = nil
	return to.gone
}

func (d *device) hasRoom(dst uint8) bool {
	to := &d.destinations[dst]
	if to.open {
		return to.holder.conn.Writable(dst)
	}
	for _, p := range d.peers {
		if !p.conn.Writable(dst) {
			return false
		}
	}
	return to.earlyCost < socket.Window
}

func (d *device) writable(_ *socket.Conn, dst uint8) { d.waiters[dst].wake() }

// transmit sends to a peer that has room. The low byte of the message's tag is its source.
func (d *device) transmit(p *peer, m *outgoing) {
	p.talked[m.source] = true
	m.references++
	tag := uint16(m.source)
	if m.mapping.isSkewed() {
		tag |= skewed
	}
	if err := p.conn.SendFrom(m.mapping.opaqueRegion(), m.dst, tag, m.data, m.number); err != nil {
		panic(err) // a peer whose connection has ended is no longer listed
	}
}

// setHolder notes that a peer has opened a stream, and so is the one to read the early messages.
func (d *device) setHolder(dst uint8, p *peer) {
	to := &d.destinations[dst]
	to.holder, to.open, to.gone = p, true, 0
	for _, other := range d.peers {
		if other != p && to.early.Len() > 0 {
			other.conn.Notify(dst, forget)
		}
	}
	for to.earlyCost = 0; to.early.Len() > 0; {
		d.release(to.early.Pop(), unix.EPIPE)
	}
	d.waiters[dst].wake()
}

func (d *device) sent(number uint64, status fabric.Status) {
	m := d.outgoing.Get(number)
	if m.mapping != nil {
		m.noteOutcome(status)
	} else if status == fabric.OK {
		d.report(m, 0)
	}
	d.release(m, errnoOf(status))
}

// release drops a reference. If it was the last and no peer has the message, that is a failure.
func (d *device) release(m *outgoing, failure unix.Errno) {
	if m.borrowed {
		d.waiters[m.source].wake()
	}
	m.references--
	if m.references > 0 {
		return
	}
	if m.mapping != nil {
		m.closeMapping()
		failure = m.outcome
	}
	d.report(m, failure)
	if !m.borrowed {
		d.buffers.Put(m.data)
	}
	d.outgoing.Free(m.number)
}

// report tells a message's stream, once, that it was delivered or has failed.
func (d *device) report(m *outgoing, failure unix.Errno) {
	if m.reported {
		return
	}
	m.reported = true
	s := &d.streams[m.source]
	s.undelivered--
	s.sendFailure = cmp.Or(failure, s.sendFailure)
	if s.id == doubleStream {
		d.double.tx.complete(len(m.data), failure)
	}
	d.waiters[s.id].wake()
	d.undelivered--
	if d.undelivered == 0 {
		d.general.wake()
	}
}

// waitSent waits until a peer has every message of a stream, and reports any that was lost.
func (d *device) waitSent(s *stream, timeout time.Duration) unix.Errno {
	if errno := d.waitOn(s, timeout, func() bool { return s.undelivered == 0 }); errno != 0 {
		return errno
	}
	return takeErrno(&s.sendFailure)
}

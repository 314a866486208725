package stream

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
)

// minBorrowed is the length from which a blocking send waits for delivery instead of copying.
const minBorrowed = 1 << 20

// destination is a stream at the other end.
type destination struct {
	// holder is the peer that has the stream, if open, or that last had it.
	holder *peer
	open   bool
	// gone says why the holder left. Sends fail with it until a new peer comes.
	gone unix.Errno
	// refused is the stream that got EAGAIN, until it closes or a send succeeds.
	refused   *stream
	early     queue[*outgoing]
	earlyCost int
}

// outgoing is a message that was sent. It lives while it is posted to a peer or kept as early.
type outgoing struct {
	number     uint64
	record     record
	data       []byte
	borrowed   bool // data is the caller's, who holds a reference
	settled    bool
	references int
}

// send queues a message once its destination has room.
func (d *device) send(s *stream, dst uint8, data []byte) unix.Errno {
	to, opening := &d.destinations[dst], s.opening
	canceled := func() bool { return s.opening != opening || d.closing }
	ready := func() bool { return canceled() || to.gone != 0 || d.hasRoom(dst) }
	if d.progress(); !ready() && d.ready.nonblocking() {
		to.refused = s
		return unix.EAGAIN
	}
	switch errno := d.wait(&d.gates[dst], 0, ready); {
	case errno != 0:
		return errno
	case canceled():
		return unix.ECANCELED
	}
	if to.refused = nil; to.gone != 0 {
		return to.gone
	}

	m, number := d.outgoing.get()
	*m = outgoing{number: number, record: record{message, dst, s.id, uint32(len(data))}, data: data, references: 1}
	if m.borrowed = to.open && len(data) >= minBorrowed && !d.ready.nonblocking(); !m.borrowed {
		m.data = d.buffers.get(len(data))
		copy(m.data, data)
	}
	s.undelivered++
	d.undelivered++
	if s.id == doubleStream {
		d.double.tx.submit(len(data))
	}
	if !to.open {
		to.early.push(m)
		to.earlyCost += cost(len(data))
		for _, p := range d.present {
			d.transmit(p, m)
		}
		return 0
	}
	d.transmit(to.holder, m)
	var errno unix.Errno
	if m.borrowed {
		// Not even a signal may end this wait while the endpoint reads the caller's memory.
		for d.wait(&d.gates[s.id], 0, func() bool { return m.references == 1 || d.endpoint == nil }) != 0 {
		}
		if m.references > 1 {
			return unix.ECANCELED
		} else if !m.settled {
			errno = cmp.Or(to.gone, unix.EPIPE)
		}
	}
	d.release(m, errno)
	return errno
}

func (d *device) hasRoom(dst uint8) bool {
	to := &d.destinations[dst]
	if d.outbox.length > 0 {
		return false
	}
	if to.open {
		return to.holder.spent[dst] < window
	}
	for _, p := range d.present {
		if p.spent[dst] >= window {
			return false
		}
	}
	return to.earlyCost < window
}

func (d *device) transmit(p *peer, m *outgoing) {
	p.spent[m.record.stream] += cost(len(m.data))
	p.talked[m.record.source] = true
	m.references++
	purpose := inlineMessage
	if len(m.data) > maxInline {
		d.tell(p, m.record)
		d.bodies++
		purpose = bodyMessage
	}
	d.post(post{to: p.link, record: m.record, purpose: purpose, message: m})
}

// claimed notes that a peer has opened a stream, and so is the one to read the early messages.
func (d *device) claimed(p *peer, dst uint8) {
	to := &d.destinations[dst]
	if p.present {
		to.holder, to.open, to.gone = p, true, 0
	}
	if to.early.length > 0 {
		for _, other := range d.present {
			if other != p {
				d.tell(other, record{kind: forget, stream: dst})
			}
		}
	}
	for to.earlyCost = 0; to.early.length > 0; {
		d.release(to.early.pop(), unix.EPIPE)
	}
	d.gates[dst].wake()
}

// purpose says what a posted operation carries. It is the Extra of its cookie.
type purpose uint64

const (
	notice purpose = iota
	greeting
	inlineMessage
	bodyMessage
)

// post is an operation for the endpoint.
type post struct {
	to      *fabric.Peer
	record  record
	purpose purpose
	message *outgoing
}

// post hands an operation to the endpoint, behind any that it has refused for now.
func (d *device) post(p post) {
	if d.outbox.length > 0 || !d.tryPost(p) {
		d.outbox.push(p)
	}
}

func (d *device) flushOutbox() {
	for d.outbox.length > 0 && d.tryPost(d.outbox.at(0)) {
		if d.outbox.pop(); d.outbox.length == 0 {
			d.wakeAll()
		}
	}
}

func (d *device) tryPost(p post) bool {
	word := p.record.pack()
	d.op = fabric.Op{Peer: p.to, Flags: fabric.HasData, Data: word, Cookie: fabric.Cookie{Extra: uint64(p.purpose)}}
	if p.purpose == bodyMessage {
		d.op.Flags, d.op.Tag = fabric.Tagged, word
	}
	if p.purpose != notice {
		d.op.Flags |= fabric.Delivered
	}
	if p.message != nil {
		d.segment[0] = p.message.data
		d.op.Buffer, d.op.Cookie.Context = d.segment[:], p.message.number
	}
	err := d.endpoint.Post(&d.op)
	if errors.Is(err, fabric.ErrAgain) {
		return false
	} else if err != nil {
		d.mailbox.Complete(&fabric.Completion{Event: fabric.Sent, Status: fabric.ErrClosed, Peer: p.to, Cookie: d.op.Cookie})
	}
	return true
}

func (d *device) sent(c *fabric.Completion) {
	if c.Status != fabric.OK {
		d.part(c.Peer, c.Status)
	}
	switch purpose(c.Cookie.Extra) {
	case greeting:
		d.greeted(c.Peer, c.Status)
	case bodyMessage:
		d.bodies--
		fallthrough
	case inlineMessage:
		m := d.outgoing.all[c.Cookie.Context]
		if c.Status == fabric.OK {
			d.settle(m, 0)
		}
		d.gates[m.record.source].wake()
		d.release(m, errnoOf(c.Status))
	}
}

// release drops a reference. If it was the last and no peer has the message, that is a failure.
func (d *device) release(m *outgoing, failure unix.Errno) {
	if m.references--; m.references > 0 {
		return
	}
	d.settle(m, failure)
	if !m.borrowed {
		d.buffers.put(m.data)
	}
	d.outgoing.put(m.number)
}

// settle reports a message's fate to its stream, once.
func (d *device) settle(m *outgoing, failure unix.Errno) {
	if m.settled {
		return
	}
	m.settled = true
	s := &d.streams[m.record.source]
	s.undelivered--
	if failure != 0 {
		s.sendFailure = failure
	}
	if s.id == doubleStream {
		d.double.tx.complete(len(m.data), failure)
	}
	d.gates[s.id].wake()
	if d.undelivered--; d.undelivered == 0 {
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

package stream

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/internal/dmabuf"
)

// maxRequests bounds the receives that wait on one stream.
const maxRequests = 4096

// arrival is a message that a peer sent, from its record until it is read.
type arrival struct {
	number uint64
	from   *peer
	record record
	// The bytes are in data, of which the first taken have been read, or go straight to a request.
	data  []byte
	taken int
	into  *request
	// whole is set once the body is here. A dropped arrival is in no queue, and only waits for that.
	whole, dropped bool
}

// request is a buffer that waits for a message.
type request struct {
	number  uint64
	stream  *stream
	opening uint32
	buffer  []byte
	mapping *dmabuf.Buffer // what buffer is part of, if not nil; the request closes it
	// An asynchronous request has no caller waiting. A bound one is being filled by the endpoint.
	asynchronous, bound, done bool
	result                    received
}

type received struct {
	source uint8
	length uint32
	errno  unix.Errno
}

// arrive takes a message's record, and reports whether the peer kept to the protocol.
func (d *device) arrive(p *peer, r record, inline []byte) bool {
	length := int(r.size)
	if length == 0 || length > maxMessage || length <= maxInline && length != len(inline) || p.charged[r.stream] >= window {
		return false
	}
	p.charged[r.stream] += cost(length)
	p.talked[r.stream] = true
	s := &d.streams[r.stream]
	a, number := d.arrivals.get()
	*a = arrival{number: number, from: p, record: r, whole: length <= maxInline}
	if s.arrivals.length == 0 && s.requests.length > 0 && length <= len(s.requests.at(0).buffer) {
		a.into = s.requests.at(0)
		a.into.bound = true
		d.segment[0] = a.into.buffer[:length]
	} else {
		a.data = d.buffers.get(length)
		d.segment[0] = a.data
	}
	s.arrivals.push(a)
	d.unread++
	if a.whole {
		copy(d.segment[0], inline)
		d.match(s)
		return true
	}
	d.bodies++
	context := slots + number
	d.receive = fabric.Receive{
		Flags: fabric.Tagged, Peer: p.link, Tag: r.pack(), Buffer: d.segment[:], Cookie: fabric.Cookie{Context: context},
	}
	if d.endpoint.Receive(&d.receive) != nil {
		d.bodyArrived(a, &fabric.Completion{Status: fabric.ErrClosed})
	} else if !p.present {
		d.endpoint.Cancel(context) // unless the body is already here, it will never come
	}
	return true
}

func (d *device) bodyArrived(a *arrival, c *fabric.Completion) {
	d.bodies--
	a.whole = true
	s := &d.streams[a.record.stream]
	switch {
	case a.dropped:
		if a.into != nil {
			d.finish(a.into, unix.ECANCELED)
		}
		d.retire(a)
	case c.Status != fabric.OK || c.Length != uint64(a.record.size):
		s.arrivals.remove(func(other *arrival) bool { return other == a })
		if a.into != nil {
			a.into.bound = false
		}
		d.retire(a)
		s.lost = cmp.Or(s.lost, unix.ECONNRESET)
	}
	d.match(s)
}

// match gives a stream's whole messages to its requests, in order.
func (d *device) match(s *stream) {
	for s.requests.length > 0 && s.readable() {
		r := s.requests.pop()
		if s.arrivals.length == 0 {
			d.finish(r, s.lost)
			if s.requests.length == 0 {
				s.lost = 0
			}
			continue
		}
		a := s.arrivals.at(0)
		r.result = received{source: a.record.source, length: a.record.size}
		if a.into == nil {
			if s.id != doubleStream && len(a.data) > len(r.buffer) {
				d.finish(r, unix.EMSGSIZE)
				continue
			}
			a.taken += copy(r.buffer, a.data[a.taken:])
		}
		d.finish(r, 0)
		if a.taken == len(a.data) {
			d.retire(s.arrivals.pop())
		}
	}
	d.gates[s.id].wake()
}

// readable reports whether a receive would end at once.
func (s *stream) readable() bool {
	if s.arrivals.length == 0 {
		return s.lost != 0
	}
	return s.arrivals.at(0).whole
}

// retire frees an arrival and its part of the window. Credit goes back in large pieces, unless the
// sender has run out.
func (d *device) retire(a *arrival) {
	p, id := a.from, a.record.stream
	p.read[id] += cost(int(a.record.size))
	if p.read[id] >= window/4 || p.charged[id] >= window {
		if p.present {
			d.tell(p, record{kind: credit, stream: id, size: uint32(p.read[id])})
		}
		p.charged[id] -= p.read[id]
		p.read[id] = 0
	}
	d.unread--
	d.buffers.put(a.data)
	d.arrivals.put(a.number)
}

// discard drops a stream's messages: all of them, or those from one peer that nobody is reading.
func (d *device) discard(s *stream, from *peer) {
	s.arrivals.remove(func(a *arrival) bool {
		if from != nil && (a.from != from || a.into != nil) {
			return false
		}
		if a.dropped = true; a.whole {
			d.retire(a)
		}
		return true
	})
	if from != nil {
		d.match(s)
	}
}

func (d *device) finish(r *request, errno unix.Errno) {
	if r.mapping != nil {
		if err := r.mapping.End(dmabuf.Write); err != nil && errno == 0 {
			errno = dmabuf.Errno(err)
		}
		r.mapping.Close()
	}
	s := r.stream
	r.done, r.result.errno = true, errno
	d.gates[s.id].wake()
	switch {
	case s.id == doubleStream && (r.asynchronous || errno == 0):
		d.double.rx.complete(len(r.buffer), errno)
	case s.id == doubleStream:
		d.double.rx.withdraw(len(r.buffer))
	case r.asynchronous && r.opening == s.opening:
		s.finished++
		s.receiveFailure = cmp.Or(s.receiveFailure, errno)
	}
	if r.asynchronous {
		d.requests.put(r.number)
	}
}

// request queues a receive, which takes over the mapping. An asynchronous one may be gone on return.
func (d *device) request(s *stream, buffer []byte, mapping *dmabuf.Buffer, asynchronous bool) *request {
	r, number := d.requests.get()
	*r = request{number: number, stream: s, opening: s.opening, buffer: buffer, mapping: mapping, asynchronous: asynchronous}
	if s.id == doubleStream {
		d.double.rx.submit(len(buffer))
	} else if asynchronous {
		s.posted++
	}
	s.requests.push(r)
	d.match(s)
	return r
}

// take receives one message, blocking unless the descriptor says not to.
func (d *device) take(s *stream, buffer []byte) received {
	if !s.readable() && d.ready.nonblocking() {
		if d.progress(); !s.readable() {
			return received{errno: unix.EAGAIN}
		}
	}
	return d.await(d.request(s, buffer, nil, false))
}

func (d *device) await(r *request) received {
	s := r.stream
	for !r.done {
		// A signal cannot take back a buffer that the endpoint is filling.
		if errno := d.wait(&d.gates[s.id], 0, func() bool { return r.done }); errno != 0 && !r.bound {
			s.requests.remove(func(other *request) bool { return other == r })
			d.finish(r, errno)
		}
	}
	result := r.result
	d.requests.put(r.number)
	return result
}

// lent is a mapping that its lender closes, unless the borrower has kept it.
type lent struct {
	*dmabuf.Buffer
	kept bool
}

// takeMapped receives into a dma-buf. With O_NONBLOCK it only posts the receive.
func (d *device) takeMapped(s *stream, mapping *lent) unix.Errno {
	if s.requests.length >= maxRequests {
		return unix.ENOBUFS
	}
	mapping.kept = true
	asynchronous := d.ready.nonblocking()
	r := d.request(s, mapping.Bytes(), mapping.Buffer, asynchronous)
	if asynchronous {
		return 0
	}
	return d.await(r).errno
}

// waitReceived waits for a stream's asynchronous receives if it has any, and else for a message.
func (d *device) waitReceived(s *stream, timeout time.Duration) unix.Errno {
	if s.posted > 0 {
		if errno := d.waitOn(s, timeout, func() bool { return s.finished == s.posted }); errno != 0 {
			return errno
		}
		s.posted, s.finished = 0, 0
		return takeErrno(&s.receiveFailure)
	}
	if errno := d.waitOn(s, timeout, s.readable); errno != 0 || s.arrivals.length > 0 {
		return errno
	}
	return takeErrno(&s.lost)
}

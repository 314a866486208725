package stream

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/dmabuf"
)

// maxRequests bounds the receives that wait on one stream.
const maxRequests = 4096

// request is a buffer that waits for a message.
type request struct {
	number     uint64
	stream     *stream
	generation uint32
	buffer     []byte
	mapping    *lent // what buffer is part of, if not nil; the request closes it
	// An asynchronous request has no caller waiting. A bound one is being filled by the endpoint, and is
	// the Context of its message. If it is reflected too, that message is whole in our own memory.
	asynchronous, bound, reflected, done bool
	result                               received
}

type received struct {
	source uint8
	length uint32
	errno  unix.Errno
}

// arriving queues a message that has been announced. If a request waits for it, it lands there.
func (d *device) arriving(m *socket.Message) {
	s := &d.streams[m.Lane]
	m.Conn.Context.(*peer).talked[s.id] = true
	s.messages.Push(m)
	if m.IsHeld() {
		d.match(s)
	} else if s.messages.Len() == 1 && s.requests.Len() > 0 {
		if r := *s.requests.At(0); m.Length <= len(r.buffer) && (m.Length > fabric.MaxEager || !r.mapping.isOpaque()) {
			r.bound, m.Context, m.Data, m.Region = true, r, r.buffer[:m.Length], r.mapping.opaqueRegion()
		}
	}
}

func (d *device) arrived(m *socket.Message) {
	s := &d.streams[m.Lane]
	r, bound := m.Context.(*request)
	switch {
	case bound && r.generation != s.generation:
		// The stream was closed meanwhile.
		d.finish(r, unix.ECANCELED)
		m.Release()
	case m.Err != nil && bound && r.reflected:
		d.finish(s.requests.Pop(), reflectionFailed(m.Err))
		m.Context, m.Err = nil, nil
	case isUnreachable(m.Err) && m == *s.messages.At(0):
		// The message was held, and its sender is told too.
		s.messages.Pop().Release()
		if s.requests.Len() > 0 {
			d.finish(s.requests.Pop(), unix.EOPNOTSUPP)
		}
	case m.Err != nil:
		if bound {
			r.bound = false
		}
		s.dropMessages(func(other *socket.Message) bool { return other == m })
		s.lost = cmp.Or(s.lost, unix.ECONNRESET)
	case bound && !r.reflected && r.mapping.isOpaque() && m.Region == nil:
		// It had to land in our own memory.
		r.bound, m.Context = false, nil
	}
	d.match(s)
}

// match gives a stream's whole messages to its requests, in order.
func (d *device) match(s *stream) {
	for s.requests.Len() > 0 && s.readable() {
		if s.messages.Len() > 0 {
			d.matchFirst(s)
			continue
		}
		d.finish(s.requests.Pop(), s.lost)
		if s.requests.Len() == 0 {
			s.lost = 0
		}
	}
	d.waiters[s.id].wake()
}

// matchFirst ends the first request with the first message, or starts a transfer between them.
func (d *device) matchFirst(s *stream) {
	r, m := *s.requests.At(0), *s.messages.At(0)
	r.result = received{source: uint8(m.Tag), length: uint32(m.Length)}
	switch {
	case r.bound:
		m.Context, m.Data = nil, m.Data[min(len(r.buffer), len(m.Data)):]
	case s.id != doubleStream && m.Length > len(r.buffer):
		d.finish(s.requests.Pop(), unix.EMSGSIZE)
		return
	case m.IsHeld():
		if r.fetch(m) != nil {
			s.messages.Pop().Release()
		}
		return
	case r.mapping.isOpaque():
		if errno := d.reflect(r, m); errno != 0 {
			d.finish(s.requests.Pop(), errno)
		}
		return
	default:
		m.Data = m.Data[copy(r.buffer, m.Data):]
	}
	d.finish(s.requests.Pop(), 0)
	if len(m.Data) == 0 {
		s.messages.Pop().Release()
	}
}

// readable reports whether a receive would end without a further call by the other program.
func (s *stream) readable() bool {
	if s.messages.Len() == 0 {
		return s.lost != 0
	}
	m := *s.messages.At(0)
	return m.Done || m.IsHeld()
}

// dropMessages takes messages out of the queue. One that is landing in a request is released in arrived.
func (s *stream) dropMessages(unwanted func(*socket.Message) bool) {
	s.messages.DeleteFunc(func(m *socket.Message) bool {
		drop := unwanted(m)
		if drop && (m.Done || m.Context == nil) {
			m.Release()
		}
		return drop
	})
}

// forgetMessages drops the messages from a peer that nobody is reading.
func (d *device) forgetMessages(s *stream, from *peer) {
	s.dropMessages(func(m *socket.Message) bool { return m.Conn.Context == from && m.Context == nil })
	d.match(s)
}

func (d *device) finish(r *request, errno unix.Errno) {
	if r.mapping != nil {
		if err := r.mapping.close(dmabuf.Write); err != nil && errno == 0 {
			errno = dmabuf.Errno(err)
		}
	}
	s := r.stream
	r.done, r.result.errno = true, errno
	d.waiters[s.id].wake()
	switch {
	case s.id == doubleStream && (r.asynchronous || errno == 0):
		d.double.rx.complete(len(r.buffer), errno)
	case s.id == doubleStream:
		d.double.rx.withdraw(len(r.buffer))
	case r.asynchronous && r.generation == s.generation:
		s.finished++
		s.receiveFailure = cmp.Or(s.receiveFailure, errno)
	}
	if r.asynchronous {
		d.requests.Free(r.number)
	}
}

// request queues a receive, which takes over the mapping. An asynchronous one may be gone on return.
func (d *device) request(s *stream, buffer []byte, mapping *lent, asynchronous bool) *request {
	r, number := d.requests.New()
	*r = request{number: number, stream: s, generation: s.generation, buffer: buffer, mapping: mapping, asynchronous: asynchronous}
	if s.id == doubleStream {
		d.double.rx.submit(len(buffer))
	} else if asynchronous {
		s.posted++
	}
	s.requests.Push(r)
	d.match(s)
	return r
}

// take receives one message, blocking unless the descriptor says not to.
func (d *device) take(s *stream, buffer []byte) received {
	if !s.readable() && d.ready.nonblocking() {
		d.progress()
		if !s.readable() {
			return received{errno: unix.EAGAIN}
		}
	}
	return d.await(d.request(s, buffer, nil, false))
}

func (d *device) await(r *request) received {
	s := r.stream
	for !r.done {
		// A signal cannot take back a buffer that the endpoint is filling.
		if errno := d.wait(&d.waiters[s.id], 0, func() bool { return r.done }); errno != 0 && !r.bound {
			s.requests.DeleteFunc(func(other *request) bool { return other == r })
			d.finish(r, errno)
		}
	}
	result := r.result
	d.requests.Free(r.number)
	return result
}

// lent is a mapping that its lender closes, unless the borrower has kept it.
type lent struct {
	*dmabuf.Buffer
	region *fabric.Region // nil unless the buffer is opaque
	kept   bool
}

// close ends the access and lets go of the buffer. It may be called again.
func (l *lent) close(access dmabuf.Access) error {
	if l.region != nil {
		l.region.Close()
	}
	defer l.Close()
	return l.End(access)
}

// takeMapped receives into a dma-buf. With O_NONBLOCK it only posts the receive.
func (d *device) takeMapped(s *stream, mapping *lent) unix.Errno {
	if s.requests.Len() >= maxRequests {
		return unix.ENOBUFS
	}
	if mapping.isOpaque() {
		if errno := d.checkOpaque(mapping, true); errno != 0 {
			return errno
		}
	}
	mapping.kept = true
	asynchronous := d.ready.nonblocking()
	r := d.request(s, mapping.Bytes(), mapping, asynchronous)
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
	if errno := d.waitOn(s, timeout, s.readable); errno != 0 || s.messages.Len() > 0 {
		return errno
	}
	return takeErrno(&s.lost)
}

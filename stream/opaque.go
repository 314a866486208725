package stream

// Dma-bufs that the CPU cannot map. Only the controller moves their bytes, and only across the cable.
//
// A message from one cannot be copied aside, so it waits at its sender for a receive. A message that
// is already in our memory cannot be copied into one, so it is reflected by the other end.

import (
	"errors"
	"os"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
)

// opaqueRegions gives peers no rights.
var opaqueRegions = fabric.NewDomain()

// skewed is set in a message's tag if it comes from opaque memory that does not start a page. The
// controller cannot gather a frame from two pages, so that cannot go straight to other opaque memory.
const skewed = 1 << 8

// register gives an opaque buffer its region.
func (l *lent) register() (err error) {
	if opaque := l.Opaque(); opaque != nil {
		l.region, err = opaqueRegions.Register(fabric.RegionConfig{Memory: [][]byte{l.Bytes()}, KeyBits: 64, Opaque: opaque})
	}
	return err
}

// opaqueRegion returns nil unless there is a buffer, and it is opaque.
func (l *lent) opaqueRegion() *fabric.Region {
	if l == nil {
		return nil
	}
	return l.region
}

func (l *lent) isOpaque() bool { return l.opaqueRegion() != nil }

func (l *lent) isSkewed() bool {
	return l.isOpaque() && l.Opaque().Offset%uint64(os.Getpagesize()) != 0
}

// checkOpaque refuses a transfer that could never succeed.
func (d *device) checkOpaque(mapping *lent, isDestination bool) unix.Errno {
	var errno unix.Errno
	var why string
	switch {
	case d.cable.kind != realKind || !d.cable.HasDirectRing():
		errno, why = unix.EOPNOTSUPP, "needs a cable straight to the peer, with a direct ring"
	case isDestination && mapping.isSkewed():
		errno, why = unix.EINVAL, "can be received into only at the start of a page"
	default:
		return 0
	}
	fabric.Log().Warn("a dma-buf that the CPU cannot map " + why)
	return errno
}

// sendOpaque takes over the mapping. Without O_NONBLOCK it returns once the message has been received.
func (d *device) sendOpaque(s *stream, dst uint8, mapping *lent) unix.Errno {
	if errno := d.checkOpaque(mapping, false); errno != 0 {
		return errno
	}
	if errno := d.waitForRoom(s, dst); errno != 0 {
		return errno
	}
	m := d.newOutgoing(s, dst, mapping.Bytes())
	m.borrowed, m.mapping, m.outcome, mapping.kept = true, mapping, unix.EPIPE, true
	d.enqueue(m)
	var errno unix.Errno
	if !d.ready.nonblocking() {
		// After a signal the caller could not know whether the message has gone, so none ends this wait.
		errno = unix.EINTR
		for errno == unix.EINTR {
			errno = d.waitOn(s, 0, func() bool { return m.references == 1 })
		}
		if m.references == 1 {
			errno = m.outcome
		}
	}
	d.release(m, 0)
	return errno
}

// noteOutcome takes one peer's answer. Those that an early message is not for discard it, which looks
// like success, but only the peer that receives it can make the controller fail.
func (m *outgoing) noteOutcome(status fabric.Status) {
	if status == fabric.ErrLocalAccess || m.outcome != 0 && m.outcome != unix.EOPNOTSUPP {
		m.outcome = errnoOf(status)
	}
}

// fetch has a held message land in a request, or in our own memory if it cannot do so whole. It fails if
// the sender has left.
func (r *request) fetch(m *socket.Message) error {
	if m.Length > len(r.buffer) || m.Tag&skewed != 0 && r.mapping.isOpaque() {
		return m.Fetch(nil, nil)
	}
	err := m.Fetch(r.buffer[:m.Length], r.mapping.opaqueRegion())
	if err == nil {
		r.bound, m.Context = true, r
	}
	return err
}

// isUnreachable reports whether a message failed because a controller could not reach one of its buffers.
func isUnreachable(err error) bool {
	return errors.Is(err, fabric.ErrAccess) || errors.Is(err, fabric.ErrLocalAccess)
}

// reflect starts to move a whole message, or as much as fits, into an opaque request. Any peer will do.
func (d *device) reflect(r *request, m *socket.Message) unix.Errno {
	var err error = fabric.ErrPeerClosed
	if len(d.peers) > 0 {
		via := m.Conn
		if via.Err() != nil {
			via = d.peers[0].conn
		}
		err = m.Reflect(via, r.buffer[:min(len(r.buffer), len(m.Data))], r.mapping.region)
	}
	if err != nil {
		return reflectionFailed(err)
	}
	r.bound, r.reflected, m.Context = true, true, r
	return 0
}

func reflectionFailed(err error) unix.Errno {
	fabric.Log().Warn("a message in host memory reaches a dma-buf that the CPU cannot map only by way of the peer, "+
		"which failed; it can still be received into host memory", zap.Error(err))
	status, isStatus := errors.AsType[fabric.Status](err)
	switch {
	case !isStatus, status == fabric.ErrCanceled, status == fabric.ErrClosed:
		return unix.EPIPE
	case status == fabric.ErrAgain:
		return unix.ENOBUFS
	}
	return errnoOf(status)
}

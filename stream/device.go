package stream

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric/socket"
	"odl/internal/guard"
	"odl/internal/handle"
	"odl/internal/limits"
	"odl/internal/pool"
)

const (
	streams    = 256
	maxMessage = 1 << 30
	// maxIdleBytes bounds the buffers that a handle keeps for later sends.
	maxIdleBytes = 64 << 20
	// dialTime bounds the wait in open for each port of the other host to accept or refuse.
	dialTime = time.Second
)

// device is an open handle.
type device struct {
	endpoint *socket.Endpoint
	cable    cable

	peers []*peer
	// dialing holds the ports that have not answered yet. redial is set while the cable is out.
	dialing map[uint16]bool
	redial  *time.Timer
	// opening holds until the ports that open has dialed have answered. shortages is
	// limits.FileShortages from before that.
	opening   bool
	shortages uint64

	streams      [streams]stream
	destinations [streams]destination
	// waiters[id] is for events on stream id and on destination id, and general is for the rest.
	waiters [streams]waitQueue
	general waitQueue
	double  doubleBuffers
	ready   readiness

	outgoing    handle.Slab[outgoing]
	requests    handle.Slab[request]
	buffers     pool.Buffers
	undelivered int

	// callers counts the calls in progress, and onFutex those that sleep on a futex.
	callers, onFutex int
	spinning, polled bool
	// closing refuses new calls. stopped says that the endpoint is closed, and broken that a failure did
	// it: a panic, or if outOfFiles is set a lack of descriptors.
	closing, stopped, broken, outOfFiles bool
}

func open(index int) (*device, error) {
	cable, err := findCable(index)
	if err != nil {
		return nil, err
	}
	return openOn(cable)
}

// openOn closes the cable if it fails.
func openOn(cable cable) (*device, error) {
	d := &device{cable: cable, dialing: map[uint16]bool{}, buffers: pool.Buffers{MaxIdle: maxIdleBytes}}
	for id := range d.streams {
		d.streams[id].id = uint8(id)
	}
	err := errors.Join(d.ready.open(), d.double.open())
	if err == nil {
		d.endpoint, err = d.cable.attach(socket.Config{Lanes: streams, MaxMessage: maxMessage, Opaque: true, Events: socket.Events{
			Connected: d.connected, Disconnected: d.disconnected, Notified: d.notified,
			Arriving: d.arriving, Arrived: d.arrived, Sent: d.sent, Writable: d.writable,
			Unlocking: d.unlocking, Broken: d.breakDown,
		}})
	}
	if err == nil {
		err = d.findPeers()
	}
	if err != nil {
		d.free()
		return nil, err
	}
	return d, nil
}

// findPeers closes the endpoint if it fails.
func (d *device) findPeers() error {
	d.endpoint.Lock()
	defer d.endpoint.Unlock()
	d.endpoint.Listen(service, d.addConn)
	d.shortages = limits.FileShortages()
	d.dial()
	d.opening = len(d.dialing) > 0
	// Peers that answer late still count. Waiting lets a program send and exit at once.
	_ = d.wait(&d.general, dialTime, func() bool { return len(d.dialing) == 0 })
	if d.outOfFiles {
		return fmt.Errorf("connecting to the other end: %w", unix.EMFILE)
	}
	return nil
}

// run makes a call of the API.
func (d *device) run(call func(*device) unix.Errno) (errno unix.Errno) {
	d.endpoint.Lock()
	d.callers++
	defer d.leave()
	defer guard.Handle(func(any) { d.breakDown() })
	errno = unix.EIO
	switch {
	case d.broken:
		return errno
	case d.closing:
		return unix.ECANCELED
	}
	return call(d)
}

func (d *device) leave() {
	d.callers--
	if d.closing {
		d.general.wake()
	}
	d.endpoint.Unlock()
}

// unlocking runs each time before the handle is unlocked.
func (d *device) unlocking() {
	if !d.stopped {
		d.updateDescriptor()
		d.handOverProgress()
	}
}

// breakDown ends every call, now and later, with EIO.
func (d *device) breakDown() {
	d.broken, d.closing, d.spinning = true, true, false
	d.closeEndpoint(unix.EIO)
}

// closeEndpoint also fails the receives that are left, since nothing will fill them now.
func (d *device) closeEndpoint(errno unix.Errno) {
	d.stopped = true
	d.endpoint.Close()
	d.wakeAll()
	for _, r := range d.requests.All() {
		if r.stream != nil && !r.done {
			d.finish(r, errno)
		}
	}
	for _, m := range d.outgoing.All() {
		m.closeMapping()
	}
}

func (d *device) close() {
	d.run((*device).stop)
	d.endpoint.Lock()
	for d.callers > 0 {
		d.sleep(&d.general, 0)
	}
	d.endpoint.Unlock()
	d.free()
}

// stop delivers what was sent, and ends the calls that wait.
func (d *device) stop() unix.Errno {
	d.closing = true
	for id := range d.streams {
		if s := &d.streams[id]; s.open {
			d.closeStream(s)
		}
	}
	d.wakeAll()
	d.flush()
	d.closeEndpoint(unix.ECANCELED)
	return 0
}

func (d *device) free() {
	d.double.close()
	d.ready.close()
	d.cable.close()
}

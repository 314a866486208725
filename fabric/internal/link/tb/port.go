package tb

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/link"
	"odl/fabric/internal/ring"
)

// The transmit ring is short because a process's small messages wait behind its own bulk frames.
const (
	txSlots = 32
	rxSlots = 256
)

// Port is one port number on every rail of every cable. It is a link.Link.
type Port struct {
	host    uint32
	number  uint16
	watcher link.Watcher
	rails   []*binding
	inboxes []*link.Inbox
	// sleeper is the eventfd for ring.WakeSleeper, or -1.
	sleeper int32
	// isPerCable says that the module predates host ports, and so reaches only neighbours.
	isPerCable bool
	table      routeTable
	poller
	// hasNoGrants says that the module predates them. The requests live here so that they allocate nothing.
	hasNoGrants bool
	grant       grantRequest
	revoke      revokeRequest
}

// binding is the port on one rail. All peers across that rail share its rings.
type binding struct {
	link.Inbox
	producer ring.Producer
	control  *control
	device   Device
	rail     uint16
	// isOfHost says that the module finds its frames another way when the rail is down.
	isOfHost bool
	fd       int
	memory   []byte
	closeFD  func()
	// pushed says that frames wait for a kick.
	pushed bool
	// shortUntil is when to clear control.shortQueue, or 0 while it is clear.
	shortUntil time.Duration
}

// NewPort returns a port that is on no cable yet.
func NewPort(host uint32, number uint16, watcher link.Watcher) *Port {
	return &Port{host: host, number: number, watcher: watcher, sleeper: -1}
}

// Bind opens the port on each device that it is not on. The error wraps unix.EADDRINUSE if the
// number is taken there.
func (p *Port) Bind(devices []Device) error {
	for _, device := range devices {
		var bound uint32
		for _, b := range p.rails {
			if b.device.Index == device.Index {
				bound++
			}
		}
		for rail := bound; rail < max(1, device.Rails); rail++ {
			b, err := p.bindRail(device, uint16(rail))
			if err != nil {
				return fmt.Errorf("opening port %d on %s: %w", p.number, device.path(), err)
			}
			b.Armed = p.noteArmed
			b.setSleeper(p.sleeper)
			p.rails, p.inboxes = append(p.rails, b), append(p.inboxes, &b.Inbox)
		}
	}
	return nil
}

func (p *Port) bindRail(device Device, rail uint16) (*binding, error) {
	fd, err := device.open()
	if err != nil {
		return nil, err
	}
	b := &binding{device: device, rail: rail, fd: fd}
	request, err := p.bindFile(fd, rail)
	if err == nil {
		b.memory, err = unix.Mmap(fd, 0, int(request.mapSize), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, explainBind(err)
	}
	_ = unix.Madvise(b.memory, unix.MADV_DONTFORK)
	b.isOfHost = !p.isPerCable
	b.control = ring.At[control](b.memory)
	b.producer = ring.NewProducer(&b.control.tx, b.memory[request.txOffset:][:txSlots*ring.SlotSize])
	b.Consumer = ring.NewConsumer(&b.control.rx, b.memory[request.rxOffset:][:rxSlots*ring.SlotSize])
	// Frames that came to another of the port's rails now come here, and the thread may be asleep.
	b.Consumer.Arm(ring.WakeAlways)
	if b.closeFD, err = p.watcher.Watch(fd, nil); err != nil {
		_ = unix.Munmap(b.memory)
		return nil, err
	}
	return b, nil
}

// bindFile makes an open device part of the port, and returns the layout of its memory.
func (p *Port) bindFile(fd int, rail uint16) (bind, error) {
	request := bindHost{bind{abiVersion: abiVersion, port: p.number, rail: rail, txSlots: txSlots, rxSlots: rxSlots}, -1}
	if len(p.rails) > 0 {
		request.sibling = int32(p.rails[0].fd)
	}
	err := ioctl(fd, ioctlBindHost, unsafe.Pointer(&request))
	if errors.Is(err, unix.ENOTTY) {
		p.isPerCable = true
		err = ioctl(fd, ioctlBind, unsafe.Pointer(&request.bind))
	}
	return request.bind, err
}

// explainBind names the module's limits, whose error numbers suggest a full disk.
func explainBind(err error) error {
	switch {
	case errors.Is(err, unix.EDQUOT):
		return fmt.Errorf("this user's ports have reached the module's user_memory_mb: %w", err)
	case errors.Is(err, unix.ENOSPC):
		return fmt.Errorf("the cable has reached the module's max_ports: %w", err)
	}
	return err
}

// Capabilities implements link.Link.
func (p *Port) Capabilities() link.Capabilities { return link.Capabilities{Name: "tb"} }

// SetSleeper implements link.Link.
func (p *Port) SetSleeper(eventfd int) {
	p.sleeper = int32(eventfd)
	for _, b := range p.rails {
		b.setSleeper(p.sleeper)
	}
}

// setSleeper leaves the waking to the progress thread if the module predates sleepers.
func (b *binding) setSleeper(eventfd int32) {
	b.WakesSleeper = eventfd >= 0 && ioctl(b.fd, ioctlSetSleeper, unsafe.Pointer(&eventfd)) == nil
}

// Inboxes implements link.Link.
func (p *Port) Inboxes() []*link.Inbox { return p.inboxes }

// Close closes the port.
func (p *Port) Close() {
	for _, b := range p.rails {
		_ = unix.Munmap(b.memory)
		b.closeFD()
	}
	p.rails, p.inboxes = nil, nil
}

package link

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Poller is where an endpoint's progress thread sleeps. Wait is for that thread alone and needs no
// lock; the endpoint's lock guards the rest.
type Poller struct {
	epoll, timer int
	watches      map[int32]func()
	lastWatch    int32
	events       [32]unix.EpollEvent
	ready        int
}

// NewPoller returns a poller that watches nothing.
func NewPoller() (*Poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating an epoll instance: %w", err)
	}
	p := &Poller{epoll: epoll, watches: map[int32]func(){}}
	if p.timer, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK); err == nil {
		_, err = p.Watch(p.timer, nil)
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("creating a timer: %w", err)
	}
	return p, nil
}

// Watch has each new event on fd end Wait, and then Dispatch call handle, which may be nil.
// The poller takes over fd, even on failure: the function returned closes it.
func (p *Poller) Watch(fd int, handle func()) (closeFD func(), err error) {
	// Events name a watch, not a descriptor, whose number may be reused before they are dispatched.
	p.lastWatch++
	id := p.lastWatch
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLPRI | unix.EPOLLRDHUP | unix.EPOLLET, Fd: id}
	if err := unix.EpollCtl(p.epoll, unix.EPOLL_CTL_ADD, fd, &event); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("watching a descriptor: %w", err)
	}
	p.watches[id] = handle
	return func() {
		delete(p.watches, id)
		// Closing is not enough while a peer or a forked child holds the same file.
		_ = unix.EpollCtl(p.epoll, unix.EPOLL_CTL_DEL, fd, nil)
		_ = unix.Close(fd)
	}, nil
}

// WakeAt ends Wait at a time, in place of the one set before.
func (p *Poller) WakeAt(at time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, int64(at)))}
	_ = unix.TimerfdSettime(p.timer, unix.TFD_TIMER_ABSTIME, &spec, nil)
}

// Wait sleeps until an event, which it reports, or the timeout.
func (p *Poller) Wait(timeout time.Duration) bool {
	milliseconds := -1
	if timeout != Never {
		milliseconds = int(timeout.Milliseconds())
	}
	n, err := unix.EpollWait(p.epoll, p.events[:], milliseconds)
	if err != nil && !errors.Is(err, unix.EINTR) {
		// The program closed our descriptor. Carry on by the clock, without spinning.
		time.Sleep(time.Millisecond)
	}
	p.ready = max(n, 0)
	return n > 0
}

// Dispatch handles the events that the last Wait found, and reports whether any had a handler.
func (p *Poller) Dispatch() (handled bool) {
	for _, event := range p.events[:p.ready] {
		if handle := p.watches[event.Fd]; handle != nil {
			handle()
			handled = true
		}
	}
	p.ready = 0
	return handled
}

// Close closes the poller's own descriptors.
func (p *Poller) Close() {
	_ = unix.Close(p.timer)
	_ = unix.Close(p.epoll)
}

package link

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Poller is where an endpoint's progress thread sleeps. Wait is for that thread alone and needs no
// lock; the endpoint's lock guards the rest.
type Poller struct {
	epoll, timer, watchdog int
	watchdogID             int32
	watches                map[int32]func()
	lastWatch              int32
	events                 [32]unix.EpollEvent
	ready                  int
}

// NewPoller returns a poller that watches nothing.
func NewPoller() (*Poller, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating an epoll instance: %w", err)
	}
	p := &Poller{epoll: epoll, watchdog: -1, watches: map[int32]func(){}}
	if p.timer, err = p.newTimer(); err == nil {
		p.watchdog, err = p.newTimer()
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("creating a timer: %w", err)
	}
	p.watchdogID = p.lastWatch
	return p, nil
}

func (p *Poller) newTimer() (int, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err == nil {
		_, err = p.Watch(fd, nil)
	}
	if err != nil {
		return -1, err
	}
	return fd, nil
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
func (p *Poller) WakeAt(at time.Duration) { setTimer(p.timer, at) }

// SetWatchdog is WakeAt for a second timer, which is no event. It needs no lock.
func (p *Poller) SetWatchdog(at time.Duration) { setTimer(p.watchdog, at) }

// setTimer never sleeps, and a raw call keeps Go's scheduler out of the data path.
func setTimer(fd int, at time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(1, int64(at)))}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(fd), unix.TFD_TIMER_ABSTIME, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

// Wait reports whether there is an event. If asked to, it sleeps until one, or until the watchdog.
func (p *Poller) Wait(sleep bool) bool {
	timeout := 0
	if sleep {
		timeout = -1
	}
	n, err := unix.EpollWait(p.epoll, p.events[:], timeout)
	if err != nil && !errors.Is(err, unix.EINTR) {
		// The program closed our descriptor. Carry on by the clock, without spinning.
		time.Sleep(time.Millisecond)
	}
	p.ready = max(n, 0)
	return n > 1 || n == 1 && p.events[0].Fd != p.watchdogID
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
	_ = unix.Close(p.watchdog)
	_ = unix.Close(p.epoll)
}

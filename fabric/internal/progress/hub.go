package progress

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Hub is where the progress thread sleeps, for all of a process's endpoints.
type Hub struct {
	epoll  int
	events [64]unix.EpollEvent
	// file is the same descriptor in Go's own poller, or nil.
	file *os.File
}

// Event is something that a Poller watches for.
type Event struct{ Poller, watch int32 }

// NewHub returns a hub with no pollers.
func NewHub() (*Hub, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating an epoll instance: %w", err)
	}
	h := &Hub{epoll: epoll}
	// Bound to one core, a Go program has one P. A goroutine that sleeps in a system call keeps that from
	// all others until the runtime notices, which can take milliseconds.
	if runtime.GOMAXPROCS(0) == 1 && unix.SetNonblock(epoll, true) == nil {
		h.file = os.NewFile(uintptr(epoll), "epoll")
	}
	return h, nil
}

// Wait hands each new event to take. If asked to, it sleeps until there is one.
func (h *Hub) Wait(sleep bool, take func(Event)) {
	n, err := h.poll(sleep)
	if err != nil && !errors.Is(err, unix.EINTR) {
		// The program closed our descriptor. Carry on by the clock, without spinning.
		time.Sleep(time.Millisecond)
	}
	for _, event := range h.events[:max(n, 0)] {
		take(Event{Poller: event.Pad, watch: event.Fd})
	}
}

func (h *Hub) poll(sleep bool) (int, error) {
	switch {
	case !sleep:
		return unix.EpollWait(h.epoll, h.events[:], 0)
	case h.file == nil:
		return unix.EpollWait(h.epoll, h.events[:], -1)
	}
	return h.park()
}

// park sleeps without a P.
func (h *Hub) park() (n int, err error) {
	conn, failure := h.file.SyscallConn()
	if failure == nil {
		failure = conn.Read(func(uintptr) bool {
			n, err = unix.EpollWait(h.epoll, h.events[:], 0)
			return n != 0
		})
	}
	return n, errors.Join(failure, err)
}

// Close closes a hub that nothing uses.
func (h *Hub) Close() {
	if h.file != nil {
		_ = h.file.Close()
	} else {
		_ = unix.Close(h.epoll)
	}
}

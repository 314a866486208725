package sim

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/link"
	"odl/fabric/internal/link/local"
	"odl/fabric/internal/ring"
)

// Cable is what all processes that send from one host to another share, so that they also share
// its rate. There is no daemon: the first process keeps a socket open and hands the memory to
// later ones. Those that come after it has ended start afresh.
type Cable struct {
	Busy [link.MaxRails]struct {
		atomic.Int64
		_ [120]byte
	}
}

var cables struct {
	sync.Mutex
	joined map[string]*Cable
}

// Join returns the cable from one host to another, which the process then keeps for good.
func Join(from, to uint16) (*Cable, error) {
	name := local.SocketName(fmt.Sprintf("cable/%04x/%04x", from, to))
	cables.Lock()
	defer cables.Unlock()
	if cable := cables.joined[name]; cable != nil {
		return cable, nil
	}
	fd, err := cableMemory(&unix.SockaddrUnix{Name: name})
	if err != nil {
		return nil, fmt.Errorf("joining the simulated cable: %w", err)
	}
	memory, err := local.Map(fd, ring.SlotSize)
	if err != nil {
		return nil, err
	}
	if cables.joined == nil {
		cables.joined = map[string]*Cable{}
	}
	cables.joined[name] = ring.At[Cable](memory)
	return cables.joined[name], nil
}

func cableMemory(address *unix.SockaddrUnix) (int, error) {
	// The owner may be between bind and listen, or just ending.
	for range 100 {
		socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		if unix.Bind(socket, address) == nil && unix.Listen(socket, unix.SOMAXCONN) == nil {
			memory, err := local.NewMemory(ring.SlotSize)
			if err != nil {
				_ = unix.Close(socket)
				return -1, err
			}
			go handOut(socket, memory)
			return memory, nil
		}
		memory, err := fetch(socket, address)
		_ = unix.Close(socket)
		if err == nil {
			return memory, nil
		}
		if errors.Is(err, unix.EAGAIN) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	// The owner is stopped. A rate of our own is better than a hang.
	return local.NewMemory(ring.SlotSize)
}

func fetch(socket int, address *unix.SockaddrUnix) (int, error) {
	if err := unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 2}); err != nil {
		return -1, err
	}
	if err := unix.Connect(socket, address); err != nil {
		return -1, err
	}
	if _, err := local.Neighbour(socket); err != nil {
		return -1, err
	}
	_, fds, err := local.ReceiveFiles(socket, make([]byte, 1))
	if len(fds) == 0 {
		return -1, errors.Join(err, unix.ENODATA)
	}
	return fds[0], nil
}

func handOut(listener, memory int) {
	for {
		socket, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return
		}
		if _, err := local.Neighbour(socket); err == nil {
			_ = unix.Sendmsg(socket, []byte{0}, unix.UnixRights(memory), nil, unix.MSG_NOSIGNAL)
		}
		_ = unix.Close(socket)
	}
}

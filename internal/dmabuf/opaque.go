package dmabuf

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"odl/fabric"
)

var errUnmappable = errors.New("the CPU cannot map this dma-buf")

// explained keeps the log short for a program that tries each buffer, and then stages it by itself.
var explained sync.Once

// Open is Map, except that it gives an opaque buffer if the exporter refuses mmap.
func Open(fd int, offset, length uint64, access Access) (*Buffer, error) {
	b, err := Map(fd, offset, length, access)
	if errors.Is(err, errUnmappable) {
		return OpenOpaque(fd, offset, length, access)
	}
	return b, err
}

// OpenOpaque gives a buffer whose Bytes are only addresses, which fault when touched. They are for a
// region with RegionConfig.Opaque.
func OpenOpaque(fd int, offset, length uint64, access Access) (*Buffer, error) {
	_, isDmabuf, err := inspectRange(fd, offset, length)
	if err != nil {
		return nil, err
	}
	if err := fabric.CheckOpaque(); err != nil {
		err = fmt.Errorf("only the controller could reach it, but %s: %w", err.Error(), unix.EOPNOTSUPP)
		explained.Do(func() { fabric.Log().Warn("refusing a dma-buf", zap.Error(err)) })
		return nil, err
	}
	if !isDmabuf {
		return nil, fmt.Errorf("a memfd cannot be attached to the controller: %w", unix.EOPNOTSUPP)
	}
	if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); access&Write != 0 && flags&unix.O_ACCMODE == unix.O_RDONLY {
		return nil, fmt.Errorf("the dma-buf is read-only: %w", unix.EACCES)
	}
	addresses, err := unix.Mmap(-1, 0, int(length), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = unix.Munmap(addresses)
		return nil, os.NewSyscallError("fcntl", err)
	}
	return &Buffer{mapping: addresses, bytes: addresses, fd: own, opaque: &fabric.Opaque{Dmabuf: own, Offset: offset}}, nil
}

// Opaque returns nil if the buffer is mapped. A region with the result must be closed before the buffer.
func (b *Buffer) Opaque() *fabric.Opaque { return b.opaque }

// awaitFences waits for the devices that write the buffer, and before a write for its readers too.
// The module would wait for them as well, but with the endpoint locked.
func (b *Buffer) awaitFences(access Access) error {
	watch := []unix.PollFd{{Fd: int32(b.fd), Events: unix.POLLIN}}
	if access&Write != 0 {
		watch[0].Events = unix.POLLOUT
	}
	for {
		if _, err := unix.Poll(watch, -1); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("poll", err)
		}
	}
}

// Package dmabuf maps a dma-buf for the CPU, which is what copies it to and from frames.
package dmabuf

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Access says what the CPU does to a buffer. The values are DMA_BUF_SYNC_READ and _WRITE.
type Access uint64

// The kinds of access.
const (
	Read      Access = 1
	Write     Access = 2
	ReadWrite        = Read | Write
)

// From <linux/dma-buf.h>.
const (
	ioctlSync = 0x40086200
	syncStart = 0
	syncEnd   = 4
)

// Buffer is a mapped range of a dma-buf. It does not depend on the caller's descriptor.
type Buffer struct {
	mapping, bytes []byte
	fd             int // for the sync ioctl; -1 for a memfd, which needs none
	shared         *sharing
	writing        bool // between Begin and End, with Write
}

// Map maps a range of a dma-buf, or of a memfd sealed against shrinking, which is what udmabuf is
// made from and cannot fault either. Errno turns an error into what a C caller expects.
//
// A negative fd gets EOPNOTSUPP and not EBADF. It is how NCCL and UCX ask whether any GPU's memory
// can be registered; they take EBADF for a yes, and have no fallback when a registration then fails.
func Map(fd int, offset, length uint64, access Access) (*Buffer, error) {
	if fd < 0 {
		return nil, fmt.Errorf("only dma-bufs that the CPU can map are served: %w", unix.EOPNOTSUPP)
	}
	file, isDmabuf, err := inspect(fd)
	if err != nil {
		return nil, fmt.Errorf("descriptor %d: %w", fd, err)
	}
	size := uint64(file.Size)
	if length == 0 || offset > size || length > size-offset {
		return nil, fmt.Errorf("%d bytes at offset %d are not a range of a %d-byte dma-buf: %w",
			length, offset, size, unix.EINVAL)
	}
	protection := unix.PROT_READ
	if access&Write != 0 {
		protection |= unix.PROT_WRITE
	}
	// Some exporters ignore or refuse an offset, so the mapping starts at 0.
	mapping, err := unix.Mmap(fd, 0, int(offset+length), protection, unix.MAP_SHARED)
	switch {
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.ENOMEM):
		return nil, fmt.Errorf("mapping a dma-buf: %w", err)
	case err != nil:
		return nil, fmt.Errorf("the CPU cannot map this dma-buf (%s): %w", err.Error(), unix.EOPNOTSUPP)
	}
	b := &Buffer{mapping: mapping, bytes: mapping[offset:], fd: -1}
	if isDmabuf {
		if b.fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			_ = unix.Munmap(mapping)
			return nil, os.NewSyscallError("fcntl", err)
		}
	}
	b.shared = share(file.Ino)
	return b, nil
}

func inspect(fd int) (file unix.Stat_t, isDmabuf bool, err error) {
	var filesystem unix.Statfs_t
	if err := errors.Join(unix.Fstatfs(fd, &filesystem), unix.Fstat(fd, &file)); err != nil {
		return file, false, err
	}
	if filesystem.Type == unix.DMA_BUF_MAGIC {
		return file, true, nil
	}
	if seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return file, false, fmt.Errorf("neither a dma-buf nor a memfd with F_SEAL_SHRINK: %w", unix.EINVAL)
	}
	return file, false, nil
}

// Errno returns the number that an error of this package stands for.
func Errno(err error) unix.Errno {
	errno := unix.EIO
	errors.As(err, &errno)
	return errno
}

// Bytes returns the range. It may be touched between Begin and End, and until Close.
func (b *Buffer) Bytes() []byte { return b.bytes }

// Begin makes what devices wrote visible to the CPU. It waits for the buffer's implicit fences, so
// it must not be called with an endpoint locked. Brackets may overlap.
func (b *Buffer) Begin(access Access) error {
	b.shared.starting.Lock()
	defer b.shared.starting.Unlock()
	var change int32
	if access&Write != 0 && !b.writing {
		change, b.writing = 1, true
	}
	if b.shared.writers.Add(change) > change {
		return nil
	}
	return b.sync(syncStart | uint64(access))
}

// End makes what the CPU wrote visible to devices. It waits for nothing, so a Handler may call it.
func (b *Buffer) End(access Access) error {
	defer b.stopWriting()
	return b.sync(syncEnd | uint64(access))
}

func (b *Buffer) stopWriting() {
	if b.writing {
		b.writing = false
		b.shared.writers.Add(-1)
	}
}

func (b *Buffer) sync(flags uint64) error {
	for b.fd >= 0 {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(b.fd), ioctlSync, uintptr(unsafe.Pointer(&flags)))
		if errno == 0 {
			break
		}
		if errno != unix.EINTR && errno != unix.EAGAIN {
			return os.NewSyscallError("DMA_BUF_IOCTL_SYNC", errno)
		}
	}
	return nil
}

// Close unmaps the buffer. Nothing may be using its bytes.
func (b *Buffer) Close() {
	if b.shared == nil {
		return
	}
	b.stopWriting()
	b.shared.leave()
	_ = unix.Munmap(b.mapping) // fails only for a range that is not mapped
	if b.fd >= 0 {
		_ = unix.Close(b.fd)
	}
	*b = Buffer{fd: -1}
}

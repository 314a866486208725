// Package dmabuf makes a range of a dma-buf usable by the core: mapped for the CPU, like ordinary memory,
// or opaque, so that only the controller touches it.
package dmabuf

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric"
)

// Access says what odl does to a buffer. The values are DMA_BUF_SYNC_READ and _WRITE.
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

// Buffer is a range of a dma-buf. It does not depend on the caller's descriptor.
type Buffer struct {
	mapping, bytes []byte
	fd             int            // -1 for a memfd, which has no fences and needs no sync ioctl
	opaque         *fabric.Opaque // nil if the CPU has the bytes
	shared         *sharing       // nil if it has not
	writing        bool           // between Begin and End, with Write
}

// Map maps a range of a dma-buf, or of a memfd sealed against shrinking, which is what udmabuf is
// made from and cannot fault either. Errno turns an error into what a C caller expects.
//
// A negative fd gets EOPNOTSUPP and not EBADF. It is how NCCL and UCX ask whether any GPU's memory
// can be registered. They take EBADF for a yes, then receive at any offset and from any host, and have
// no fallback when that fails.
func Map(fd int, offset, length uint64, access Access) (*Buffer, error) {
	file, isDmabuf, err := inspectRange(fd, offset, length)
	if err != nil {
		return nil, err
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
		return nil, fmt.Errorf("%w (%s): %w", errUnmappable, err.Error(), unix.EOPNOTSUPP)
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

func inspectRange(fd int, offset, length uint64) (file unix.Stat_t, isDmabuf bool, err error) {
	if fd < 0 {
		return file, false, fmt.Errorf("not every GPU's memory can be served: %w", unix.EOPNOTSUPP)
	}
	if file, isDmabuf, err = inspect(fd); err != nil {
		return file, false, fmt.Errorf("descriptor %d: %w", fd, err)
	}
	if size := uint64(file.Size); length == 0 || offset > size || length > size-offset {
		return file, false, fmt.Errorf("%d bytes at offset %d are not a range of a %d-byte dma-buf: %w",
			length, offset, size, unix.EINVAL)
	}
	return file, isDmabuf, nil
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

// Bytes returns the range. It may be touched between Begin and End, and until Close, unless it is opaque.
func (b *Buffer) Bytes() []byte { return b.bytes }

// Begin makes what devices wrote visible to the CPU. It waits for the buffer's implicit fences, so
// it must not be called with an endpoint locked. Brackets may overlap.
func (b *Buffer) Begin(access Access) error {
	if b.opaque != nil {
		return b.awaitFences(access)
	}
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
	if b.opaque != nil {
		return nil
	}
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
	if b.mapping == nil {
		return
	}
	if b.shared != nil {
		b.stopWriting()
		b.shared.leave()
	}
	_ = unix.Munmap(b.mapping) // fails only for a range that is not mapped
	if b.fd >= 0 {
		_ = unix.Close(b.fd)
	}
	*b = Buffer{fd: -1}
}

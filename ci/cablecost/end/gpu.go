//go:build !release

package main

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric"
)

// From module/test/fakegpu.h.
const (
	gpuAlloc = 1<<30 | 16<<16 | 'G'<<8 | 0x70
	gpuWrite = 1<<30 | 32<<16 | 'G'<<8 | 0x71
	gpuRead  = 1<<30 | 32<<16 | 'G'<<8 | 0x72
	gpuPages = 1<<30 | 32<<16 | 'G'<<8 | 0x77
)

// gpuMemory is a dma-buf that cannot be mapped. addresses stands for it, and must not be touched.
type gpuMemory struct {
	device    *os.File
	dmabuf    int
	addresses []byte
	scratch   hostMemory
}

func newGPUMemory(content []byte) (memory, error) {
	device, openErr := os.Open("/dev/odl_fakegpu")
	addresses, mapErr := unix.Mmap(-1, 0, len(content), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err := errors.Join(openErr, mapErr); err != nil {
		return nil, err
	}
	request := [2]uint64{uint64(len(content))}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, device.Fd(), gpuAlloc, uintptr(unsafe.Pointer(&request)))
	if errno != 0 {
		return nil, os.NewSyscallError("FAKEGPU_ALLOC", errno)
	}
	m := &gpuMemory{device, int(fd), addresses, make([]byte, len(content))}
	return m, m.call(gpuWrite, unsafe.Pointer(&content[0]))
}

// call makes an ioctl for the whole buffer.
func (m *gpuMemory) call(command uintptr, here unsafe.Pointer) error {
	request := struct {
		dmabuf, offset, size uint64
		memory               unsafe.Pointer
	}{uint64(m.dmabuf), 0, uint64(len(m.addresses)), here}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, m.device.Fd(), command, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return os.NewSyscallError("ioctl of /dev/odl_fakegpu", errno)
	}
	return nil
}

func (m *gpuMemory) bytes() []byte { return m.addresses }

func (m *gpuMemory) describe(config *fabric.RegionConfig) {
	config.Opaque = &fabric.Opaque{Dmabuf: m.dmabuf}
}

func (m *gpuMemory) check(at int, want []byte) error {
	return errors.Join(m.call(gpuRead, unsafe.Pointer(&m.scratch[0])), m.scratch.check(at, want))
}

func (m *gpuMemory) pages() ([]uint64, error) {
	pages := make([]uint64, len(m.addresses)/pageSize)
	return pages, m.call(gpuPages, unsafe.Pointer(&pages[0]))
}

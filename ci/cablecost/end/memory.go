package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric"
)

const pageSize = 4096

var errChanged = errors.New("a long buffer arrived changed")

// memory is a long buffer that starts a page.
type memory interface {
	bytes() []byte
	// describe adds what registering it needs.
	describe(*fabric.RegionConfig)
	// check compares a part with what it should hold.
	check(at int, want []byte) error
	// pages returns the numbers of its physical pages.
	pages() ([]uint64, error)
}

type hostMemory []byte

func newHostMemory(content []byte) (memory, error) {
	mapping, err := unix.Mmap(-1, 0, len(content), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	copy(mapping, content)
	return hostMemory(mapping), nil
}

func (m hostMemory) bytes() []byte                 { return m }
func (m hostMemory) describe(*fabric.RegionConfig) {}

func (m hostMemory) check(at int, want []byte) error {
	if !bytes.Equal(m[at:][:len(want)], want) {
		return errChanged
	}
	return nil
}

func (m hostMemory) pages() ([]uint64, error) {
	const frameNumber = 1<<55 - 1
	file, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	pages := make([]uint64, len(m)/pageSize)
	if _, err := file.Seek(int64(uintptr(unsafe.Pointer(&m[0]))/pageSize*8), 0); err != nil {
		return nil, err
	}
	err = binary.Read(file, binary.NativeEndian, pages)
	for i := range pages {
		pages[i] &= frameNumber
	}
	return pages, err
}

// Package tb is the link over /dev/odl_tb5_N. It mirrors module/uapi/odl_tb5.h.
package tb

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/ring"
)

const (
	devicePrefix = "/dev/odl_tb5_"
	abiVersion   = 1
	stateUp      = 2

	ioctlInfo = 2<<30 | unsafe.Sizeof(Info{})<<16 | 'O'<<8 | 0x40
	ioctlBind = 3<<30 | unsafe.Sizeof(bind{})<<16 | 'O'<<8 | 0x41
	ioctlKick = 'O'<<8 | 0x42
)

// Info is struct odl_tb5_info.
type Info struct {
	ABIVersion, State    uint32
	Host, PeerHost       uint32
	Rails                uint32
	LaneGbps, Lanes, _   uint32
	UUID, PeerUUID       [16]byte
	PeerVendor, PeerName [64]byte
}

// Up reports whether the cable carries frames.
func (i *Info) Up() bool { return i.State == stateUp }

// bind is struct odl_tb5_bind.
type bind struct {
	abiVersion                  uint32
	port, rail                  uint16
	txSlots, rxSlots            uint32
	txOffset, rxOffset, mapSize uint32
}

// control is struct odl_tb5_control.
type control struct {
	tx, rx ring.Control
	up     atomic.Uint32
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

func readInfo(fd int) (Info, error) {
	var info Info
	err := ioctl(fd, ioctlInfo, unsafe.Pointer(&info))
	if err == nil && info.ABIVersion != abiVersion {
		err = fmt.Errorf("the module has interface version %d, and this library %d", info.ABIVersion, abiVersion)
	}
	return info, err
}

// Device is a cable that this process may open.
type Device struct {
	Index int
	Info
}

func (d *Device) path() string { return devicePrefix + strconv.Itoa(d.Index) }

func (d *Device) open() (int, error) {
	fd, err := unix.Open(d.path(), unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: d.path(), Err: err}
	}
	return fd, nil
}

// Devices lists the cables among only, or all if it is nil. The error is about those left out.
func Devices(only []int) ([]Device, error) {
	paths, _ := filepath.Glob(devicePrefix + "*")
	var devices []Device
	var failures []error
	for _, path := range paths {
		index, err := strconv.Atoi(strings.TrimPrefix(path, devicePrefix))
		if err != nil || only != nil && !slices.Contains(only, index) {
			continue
		}
		device := Device{Index: index}
		fd, err := device.open()
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if device.Info, err = readInfo(fd); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", path, err))
		} else {
			devices = append(devices, device)
		}
		_ = unix.Close(fd)
	}
	slices.SortFunc(devices, func(a, b Device) int { return a.Index - b.Index })
	return devices, errors.Join(failures...)
}

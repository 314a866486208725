package tb

// This file mirrors module/uapi/odl_tb5.h, and a test holds it to the header.

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/link"
	"odl/fabric/internal/ring"
	"odl/fabric/internal/wire"
	"odl/internal/device"
)

const (
	abiVersion = 1
	stateUp    = 2

	pollSpinning = 1
	pollMax      = 30
	pathShift    = 4

	ioctlInfo       = 2<<30 | unsafe.Sizeof(Info{})<<16 | 'O'<<8 | 0x40
	ioctlBind       = 3<<30 | unsafe.Sizeof(bind{})<<16 | 'O'<<8 | 0x41
	ioctlKick       = 'O'<<8 | 0x42
	ioctlPoll       = 1<<30 | unsafe.Sizeof(pollRequest{})<<16 | 'O'<<8 | 0x43
	ioctlSetSleeper = 1<<30 | unsafe.Sizeof(int32(0))<<16 | 'O'<<8 | 0x44
	ioctlBindHost   = 3<<30 | unsafe.Sizeof(bindHost{})<<16 | 'O'<<8 | 0x45
	ioctlGrant      = 3<<30 | unsafe.Sizeof(grantRequest{})<<16 | 'O'<<8 | 0x4a
	ioctlRevoke     = 3<<30 | unsafe.Sizeof(revokeRequest{})<<16 | 'O'<<8 | 0x4b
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

// bindHost is struct odl_tb5_bind_host.
type bindHost struct {
	bind    bind
	sibling int32
}

// control is struct odl_tb5_control.
type control struct {
	tx, rx                             ring.Control
	up, shortQueue, generation, served atomic.Uint32
}

// pollRequest is struct odl_tb5_poll.
type pollRequest struct {
	flags, count uint32
	fds          [pollMax]int32
}

// grantRequest is struct odl_tb5_grant.
type grantRequest struct {
	address            uint64
	length             uint32
	rights             link.Rights
	dmabuf             int32
	peerHost, peerPort uint16
	handle             wire.Handle
}

// revokeRequest is struct odl_tb5_revoke.
type revokeRequest struct {
	handle       wire.Handle
	flags        link.Ending
	_            uint32
	sent, landed [wire.Ways]uint64
}

// These are variables so that tests can stand in for the module.
var (
	readTable = device.ReadTable
	ioctl     = func(fd int, request uintptr, argument unsafe.Pointer) error {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
			return errno
		}
		return nil
	}
	// rawIoctl is for calls that never sleep. It keeps Go's scheduler out of the data path.
	rawIoctl = func(fd int, request uintptr, argument unsafe.Pointer) unix.Errno {
		_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
		return errno
	}
)

func readInfo(fd int) (Info, error) {
	var info Info
	err := ioctl(fd, ioctlInfo, unsafe.Pointer(&info))
	if err == nil && info.ABIVersion != abiVersion {
		err = fmt.Errorf("the module has interface version %d, and this library %d", info.ABIVersion, abiVersion)
	}
	return info, err
}

package tb

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

// grants is a link.Grants. All of a port's belong to its first file.
type grants struct {
	port *Port
	peer wire.PortAddr
}

func (g grants) Grant(r link.Range, rights link.Rights) (wire.Handle, error) {
	p := g.port
	if p.hasNoGrants {
		return 0, errors.ErrUnsupported
	}
	p.grant = grantRequest{
		address: r.Offset, length: uint32(len(r.Memory)), rights: rights, dmabuf: int32(r.Dmabuf),
		peerHost: g.peer.LID(), peerPort: g.peer.Port(),
	}
	if r.Dmabuf == -1 {
		p.grant.address = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(r.Memory))))
	}
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = ioctl(p.rails[0].fd, ioctlGrant, unsafe.Pointer(&p.grant))
	}
	p.hasNoGrants = errors.Is(err, unix.ENOTTY)
	return p.grant.handle, err
}

func (g grants) Revoke(handle wire.Handle, ending link.Ending) link.Usage {
	p := g.port
	p.revoke = revokeRequest{handle: handle, flags: ending}
	// It fails only for a grant that the port does not have.
	_ = ioctl(p.rails[0].fd, ioctlRevoke, unsafe.Pointer(&p.revoke))
	return link.Usage{Sent: p.revoke.sent, Landed: p.revoke.landed}
}

func (g grants) Served() *atomic.Uint32 { return &g.port.rails[0].control.served }

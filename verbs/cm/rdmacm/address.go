package rdmacm

// #include "library.h"
import "C"

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/verbs/cm/handshake"
)

// swap16 converts between host and network byte order.
func swap16(v uint16) uint16 {
	return binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, v))
}

// readAddr returns the zero value for NULL and for AF_UNSPEC.
func readAddr(sa *C.struct_sockaddr) (netip.AddrPort, error) {
	switch {
	case sa == nil || sa.sa_family == unix.AF_UNSPEC:
		return netip.AddrPort{}, nil
	case sa.sa_family == unix.AF_INET:
		in := (*unix.RawSockaddrInet4)(unsafe.Pointer(sa))
		return netip.AddrPortFrom(netip.AddrFrom4(in.Addr), swap16(in.Port)), nil
	case sa.sa_family == unix.AF_INET6:
		in := (*unix.RawSockaddrInet6)(unsafe.Pointer(sa))
		return netip.AddrPortFrom(handshake.WithScope(in.Addr, in.Scope_id), swap16(in.Port)), nil
	}
	return netip.AddrPort{}, fmt.Errorf("address family %d is not IP: %w", sa.sa_family, unix.EAFNOSUPPORT)
}

func requireAddr(sa *C.struct_sockaddr) (netip.AddrPort, error) {
	addr, err := readAddr(sa)
	if err == nil && !addr.IsValid() {
		err = invalid("no address was given")
	}
	return addr, err
}

func writeAddr(storage *[C.sizeof_struct_sockaddr_storage]byte, addr netip.AddrPort) {
	switch ip, port := addr.Addr(), swap16(addr.Port()); {
	case ip.Is4():
		*(*unix.RawSockaddrInet4)(unsafe.Pointer(storage)) = unix.RawSockaddrInet4{
			Family: unix.AF_INET, Port: port, Addr: ip.As4(),
		}
	case ip.Is6():
		*(*unix.RawSockaddrInet6)(unsafe.Pointer(storage)) = unix.RawSockaddrInet6{
			Family: unix.AF_INET6, Port: port, Addr: ip.As16(), Scope_id: handshake.Scope(ip),
		}
	}
}

// publishRoute copies what the handshake knows into the public structure.
func (id *cmID) publishRoute() {
	info := id.Info()
	addr := &id.c.route.addr
	writeAddr(&addr.anon0, info.Src)
	writeAddr(&addr.anon1, info.Dst)
	if id.device == nil {
		return
	}
	const exactly = 2
	own := id.device.limits
	path := &(*C.struct_odl_cm_id)(unsafe.Pointer(id.c)).path
	path.sgid, path.slid, path.pkey = own.GID, C.__be16(swap16(own.LID)), defaultPKey
	path.mtu, path.mtu_selector = C.uint8_t(own.MTU), exactly
	path.reversible, path.numb_path = 1, 1
	if info.Peer != nil {
		path.dgid, path.dlid = info.Peer.GID, C.__be16(swap16(info.Peer.LID))
	}
	ib := (*C.struct_rdma_ib_addr)(unsafe.Pointer(&addr.addr))
	ib.sgid, ib.dgid, ib.pkey = path.sgid, path.dgid, path.pkey
	if info.Dst.IsValid() {
		id.c.route.path_rec, id.c.route.num_paths = path, 1
	}
}

// addressOf gives the peer's LID alone, as on one InfiniBand subnet.
func addressOf(peer *handshake.Params) C.struct_ibv_ah_attr {
	return C.struct_ibv_ah_attr{dlid: C.uint16_t(peer.LID), port_num: portNumber}
}

//export odl_rdma_bind_addr
func odl_rdma_bind_addr(c *C.struct_rdma_cm_id, addr *C.struct_sockaddr) C.int {
	return withID("rdma_bind_addr", c, func(id *cmID) error { return id.bind(addr) })
}

func (id *cmID) bind(sa *C.struct_sockaddr) error {
	addr, err := requireAddr(sa)
	if err != nil {
		return err
	}
	d, err := openDevice()
	if err != nil {
		return err
	}
	if err := id.Bind(addr); err != nil {
		return err
	}
	// A wildcard names no device, and programs rely on seeing none.
	if !addr.Addr().IsUnspecified() {
		id.attach(d)
	}
	id.publishRoute()
	return nil
}

//export odl_rdma_resolve_addr
func odl_rdma_resolve_addr(c *C.struct_rdma_cm_id, src, dst *C.struct_sockaddr, _ C.int) C.int {
	return withID("rdma_resolve_addr", c, func(id *cmID) error { return id.resolveAddr(src, dst) })
}

func (id *cmID) resolveAddr(srcAddr, dstAddr *C.struct_sockaddr) error {
	src, err := readAddr(srcAddr)
	if err != nil {
		return err
	}
	dst, err := requireAddr(dstAddr)
	if err != nil {
		return err
	}
	d, err := openDevice()
	if err != nil {
		return err
	}
	id.attach(d)
	return id.expecting(func() error { return id.ResolveAddr(src, dst) })
}

//export odl_rdma_resolve_route
func odl_rdma_resolve_route(c *C.struct_rdma_cm_id, _ C.int) C.int {
	return withID("rdma_resolve_route", c, func(id *cmID) error { return id.expecting(id.ResolveRoute) })
}

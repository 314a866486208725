package verbs

// #include "objects.h"
import "C"

import (
	"errors"
	"math"
	"os"
	"sync"
	"unsafe"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/internal/dmabuf"
)

const (
	localWrite   = C.IBV_ACCESS_LOCAL_WRITE
	remoteChange = C.IBV_ACCESS_REMOTE_WRITE | C.IBV_ACCESS_REMOTE_ATOMIC
	// optionalAccess is the range of flags that a device may ignore, such as relaxed ordering.
	optionalAccess = 1<<30 - C.IBV_ACCESS_OPTIONAL_FIRST
	knownAccess    = localWrite | remoteChange | C.IBV_ACCESS_REMOTE_READ | C.IBV_ACCESS_MW_BIND |
		C.IBV_ACCESS_ZERO_BASED | C.IBV_ACCESS_HUGETLB | optionalAccess
)

type pd struct {
	c       *C.struct_ibv_pd
	context *context
	domain  *fabric.Domain
	users   int
}

func pdOf(c *C.struct_ibv_pd) *pd { return device.pds.Get(uint32(c.handle)) }

//export odl_verbs_alloc_pd
func odl_verbs_alloc_pd(c *C.struct_ibv_pd) C.int {
	return control("ibv_alloc_pd", func() error {
		if err := checkRoom(&device.pds, "protection domains"); err != nil {
			return err
		}
		c.handle = C.uint32_t(device.pds.Add(&pd{c: c, context: device.contexts[c.context], domain: fabric.NewDomain()}))
		return nil
	})
}

//export odl_verbs_dealloc_pd
func odl_verbs_dealloc_pd(c *C.struct_ibv_pd) C.int {
	return control("ibv_dealloc_pd", func() error {
		p := pdOf(c)
		if p.users > 0 {
			return refuse(unix.EBUSY, "%d objects still use the protection domain", p.users)
		}
		p.destroy()
		return nil
	}, number("pd", c.handle))
}

func (p *pd) destroy() {
	device.pds.Remove(uint32(p.c.handle))
	C.free(unsafe.Pointer(p.c))
}

// gather is a scatter/gather list in the core's terms. Each queue reuses one for all its requests.
type gather struct {
	segments [][]byte
	regions  []*fabric.Region
}

func (g *gather) reset() { g.segments, g.regions = g.segments[:0], g.regions[:0] }

// resolve adds elements by their keys. One that has a wrong key, range or right becomes a nil
// region, for which the core fails the request when its turn comes.
func (g *gather) resolve(p *pd, list []C.struct_ibv_sge, needs uint64) {
	for i := range list {
		sge := &list[i]
		if sge.length == 0 {
			continue
		}
		region := p.domain.Lookup(uint64(sge.lkey))
		if region != nil && region.Cookie().Context&needs == needs {
			if memory, ok := region.Slice(uint64(sge.addr), uint64(sge.length)); ok {
				g.segments, g.regions = append(g.segments, memory), append(g.regions, region)
				continue
			}
		}
		g.regions = append(g.regions, nil)
	}
}

// mr is a memory region. Its one key serves as both lkey and rkey.
type mr struct {
	c *C.struct_ibv_mr
	registration
	region *fabric.Region
	dmabuf *dmabuf.Buffer
}

type registration struct {
	pd     *pd
	memory []byte
	iova   uint64
	access uint32
	opaque *fabric.Opaque
}

// remoteAccess translates the access flags of a region or a queue pair.
func remoteAccess(flags uint32) (access fabric.Access) {
	if flags&C.IBV_ACCESS_REMOTE_READ != 0 {
		access |= fabric.AllowRead
	}
	if flags&C.IBV_ACCESS_REMOTE_WRITE != 0 {
		access |= fabric.AllowWrite
	}
	if flags&C.IBV_ACCESS_REMOTE_ATOMIC != 0 {
		access |= fabric.AllowAtomic
	}
	return access
}

func checkAccess(access uint32) error {
	switch {
	case access&C.IBV_ACCESS_ON_DEMAND != 0:
		return refuse(unix.EOPNOTSUPP, "on-demand paging")
	case access&^knownAccess != 0:
		return refuse(unix.EOPNOTSUPP, "access flags %#x", access&^knownAccess)
	case access&remoteChange != 0 && access&localWrite == 0:
		return refuse(unix.EINVAL, "remote write and atomic access need local write access")
	}
	return nil
}

// register makes the memory reachable. With a key of 0 it gets a random one.
func (r registration) register(key uint64) (*fabric.Region, error) {
	config := fabric.RegionConfig{
		Memory: [][]byte{r.memory}, Base: r.iova, Access: remoteAccess(r.access), Key: key, Opaque: r.opaque,
		Cookie: fabric.Cookie{Context: uint64(r.access)},
	}
	if r.access&C.IBV_ACCESS_ZERO_BASED != 0 {
		config.Base = 0
	}
	if config.Base+uint64(len(r.memory)) < config.Base {
		return nil, refuse(unix.EINVAL, "the range at %#x wraps around", config.Base)
	}
	if key == 0 {
		config.KeyBits = 32
	}
	return r.pd.domain.Register(config)
}

// canPopulate reports whether the kernel has MADV_POPULATE_*, which came with Linux 5.14.
var canPopulate = sync.OnceValue(func() bool { return unix.Madvise(nil, unix.MADV_POPULATE_READ) == nil })

// programMemory returns a range after faulting it in, as pinning would. A card refuses memory that
// is unmapped, read-only or a GPU's at this point, and programs rely on that.
func programMemory(start unsafe.Pointer, length C.size_t, access uint32) ([]byte, error) {
	if length == 0 {
		return nil, nil
	}
	if length > math.MaxInt64 || uintptr(start)+uintptr(length) < uintptr(start) {
		return nil, refuse(unix.EINVAL, "%d bytes at %p wrap around", length, start)
	}
	call, how := uintptr(unix.SYS_MADVISE), uintptr(unix.MADV_POPULATE_READ)
	switch {
	case !canPopulate():
		call, how = unix.SYS_MSYNC, unix.MS_ASYNC
	case access&localWrite != 0:
		how = unix.MADV_POPULATE_WRITE
	}
	skew := uintptr(start) % uintptr(os.Getpagesize())
	if _, _, errno := unix.Syscall(call, uintptr(start)-skew, uintptr(length)+skew, how); errno != 0 {
		return nil, refuse(unix.EFAULT, "%d bytes at %p are not mapped with the access asked for", length, start)
	}
	return bytesAt(start, int(length)), nil
}

func (m *mr) create() (err error) {
	if err := checkRoom(&device.mrs, "memory regions"); err != nil {
		return err
	}
	if m.region, err = m.register(0); err != nil {
		return err
	}
	m.pd.users++
	m.c.handle = C.uint32_t(device.mrs.Add(m))
	m.c.lkey, m.c.rkey = C.uint32_t(m.region.Key()), C.uint32_t(m.region.Key())
	return nil
}

//export odl_verbs_reg_mr
func odl_verbs_reg_mr(c *C.struct_ibv_mr, iova C.uint64_t, access C.int) C.int {
	return control("ibv_reg_mr", func() error {
		if err := checkAccess(uint32(access)); err != nil {
			return err
		}
		memory, err := programMemory(c.addr, c.length, uint32(access))
		if err != nil {
			return err
		}
		return (&mr{c: c, registration: registration{pd: pdOf(c.pd), memory: memory, iova: uint64(iova), access: uint32(access)}}).create()
	}, zap.Uintptr("addr", uintptr(c.addr)), number("length", c.length), number("access", access))
}

func (r registration) cpuAccess() dmabuf.Access {
	if r.access&localWrite != 0 {
		return dmabuf.ReadWrite
	}
	return dmabuf.Read
}

// A peer may reach the buffer at any time, so one bracket of CPU access spans the region's life.
// As with a card, the buffer's fences are awaited here, and later ordering is the program's.
//
//export odl_verbs_reg_dmabuf_mr
func odl_verbs_reg_dmabuf_mr(c *C.struct_ibv_mr, offset, iova C.uint64_t, fd, access C.int) C.int {
	return control("ibv_reg_dmabuf_mr", func() (err error) {
		m := &mr{c: c, registration: registration{pd: pdOf(c.pd), iova: uint64(iova), access: uint32(access)}}
		if m.dmabuf, err = dmabuf.Open(int(fd), uint64(offset), uint64(c.length), m.cpuAccess()); err != nil {
			return err
		}
		m.memory, m.opaque = m.dmabuf.Bytes(), m.dmabuf.Opaque()
		err = errors.Join(m.dmabuf.Begin(m.cpuAccess()), checkAccess(m.access))
		if err == nil {
			err = m.create()
		}
		if err != nil {
			m.unmap()
		}
		return err
	}, zap.Int("fd", int(fd)), number("offset", offset), number("length", c.length), number("access", access))
}

func (m *mr) unmap() {
	if m.dmabuf != nil {
		_ = m.dmabuf.End(m.cpuAccess()) // the buffer is let go either way
		m.dmabuf.Close()
	}
}

//export odl_verbs_rereg_mr
func odl_verbs_rereg_mr(c *C.struct_ibv_mr, flags C.int, p *C.struct_ibv_pd, addr unsafe.Pointer, length C.size_t, access C.int) C.int {
	return control("ibv_rereg_mr", func() (err error) {
		m := device.mrs.Get(uint32(c.handle))
		if m.dmabuf != nil {
			return refuse(unix.EOPNOTSUPP, "a dma-buf cannot be registered again")
		}
		next := m.registration
		if flags&C.IBV_REREG_MR_CHANGE_PD != 0 {
			next.pd = pdOf(p)
		}
		if flags&C.IBV_REREG_MR_CHANGE_ACCESS != 0 {
			next.access = uint32(access)
		}
		if flags&C.IBV_REREG_MR_CHANGE_TRANSLATION != 0 {
			next.iova = uint64(uintptr(addr))
		} else {
			addr, length = c.addr, c.length
		}
		next.memory, err = programMemory(addr, length, next.access)
		if err := errors.Join(checkAccess(next.access), err); err != nil {
			return err
		}
		if err := m.replace(next); err != nil {
			return err
		}
		c.pd, c.addr, c.length = next.pd.c, addr, length
		return nil
	}, number("mr", c.handle), number("flags", flags))
}

// replace keeps the key, which peers may hold. After a failure the region can only be deregistered.
func (m *mr) replace(next registration) error {
	m.region.Close()
	region, err := next.register(m.region.Key())
	if err != nil {
		return err
	}
	m.pd.users--
	m.registration, m.region = next, region
	m.pd.users++
	return nil
}

//export odl_verbs_dereg_mr
func odl_verbs_dereg_mr(c *C.struct_ibv_mr) C.int {
	return control("ibv_dereg_mr", func() error {
		device.mrs.Get(uint32(c.handle)).destroy()
		return nil
	}, number("mr", c.handle))
}

func (m *mr) destroy() {
	m.region.Close()
	m.unmap()
	m.pd.users--
	device.mrs.Remove(uint32(m.c.handle))
	C.free(unsafe.Pointer(m.c))
}

package transport

/*
#cgo CFLAGS: -I${SRCDIR}/..
#include <stdlib.h>
#include "entry.h"
#include "guest.h"

static inline void tell_nccl(net_logger log, int level, _GoString_ text)
{
	int cancel_state = odl_leave_go();

	log(level, NET_SUBSYSTEM_INIT_AND_NET, "odl", 0, "NET/ODL_TB5 : %.*s",
	    (int)_GoStringLen(text), _GoStringPtr(text));
	odl_return_to_go(cancel_state);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/guard"
)

// nominalGbps is the rate reported with no cable up. NCCL uses it only to tune itself.
const nominalGbps = 40

// plugin is set by the first init that succeeds, and lasts as long as the process.
var plugin struct {
	sync.Mutex
	*transport
	log  C.net_logger
	name *C.char
	gbps int
}

func tellNCCL(level C.int, text string) {
	if plugin.log != nil {
		C.tell_nccl(plugin.log, level, text)
	}
}

// run runs an entry point, and turns its error or panic into a warning and a result.
func run(call func() error) (result C.int) {
	defer guard.Handle(func(cause any) {
		tellNCCL(C.NET_LOG_WARN, fmt.Sprintf("internal error: %v", cause))
		result = C.NET_INTERNAL_ERROR
	})
	err := call()
	if err == nil {
		return C.NET_SUCCESS
	}
	tellNCCL(C.NET_LOG_WARN, err.Error())
	switch {
	case errors.Is(err, errUsage):
		return C.NET_INVALID_USAGE
	case errors.Is(err, fabric.ErrPeerClosed), errors.Is(err, fabric.ErrPeerLost), errors.Is(err, fabric.ErrCableDown),
		errors.Is(err, fabric.ErrVersion), errors.Is(err, socket.ErrRefused):
		return C.NET_REMOTE_ERROR
	case errors.Is(err, fabric.ErrInternal):
		return C.NET_INTERNAL_ERROR
	default:
		return C.NET_SYSTEM_ERROR
	}
}

//export odl_nccl_init
func odl_nccl_init(log C.net_logger) C.int {
	plugin.Lock()
	defer plugin.Unlock()
	if plugin.transport != nil {
		return C.NET_SUCCESS
	}
	plugin.log = log
	return run(func() error {
		cables, _ := fabric.Cables() // connecting reports the cables that could not be opened
		cables = slices.DeleteFunc(cables, func(c fabric.Cable) bool { return !c.Up })
		t, err := open()
		if err != nil {
			return err
		}
		plugin.transport, plugin.name, plugin.gbps = t, C.CString("odl_tb5_0"), nominalGbps
		if len(cables) > 0 {
			plugin.gbps = max(1, cables[0].LaneGbps*cables[0].Lanes)
		}
		if t.wantsGPU {
			if err := checkGPU(); err != nil {
				tellNCCL(C.NET_LOG_WARN, "ODL_NCCL_DMABUF is set, but GPU memory is not offered: "+err.Error())
			} else {
				t.offersGPU = true
			}
		}
		tellNCCL(C.NET_LOG_INFO, fmt.Sprintf("Using [0]odl_tb5_0 at %s; cables up: %d", t.endpoint.Core().Address(), len(cables)))
		return nil
	})
}

func onDevice(device C.int, call func() error) C.int {
	return run(func() error {
		if device != 0 || plugin.transport == nil {
			return fmt.Errorf("%w: there is no device %d", errUsage, device)
		}
		return call()
	})
}

//export odl_nccl_properties
func odl_nccl_properties(device C.int, out *C.struct_net_properties_v12) C.int {
	return onDevice(device, func() error {
		// With no PCI path NCCL attaches the device to the CPU, which suits host memory.
		*out = C.struct_net_properties_v12{
			name: plugin.name, guid: C.uint64_t(plugin.endpoint.Core().Address().Host), ptr_support: C.NET_PTR_HOST,
			speed: C.int(plugin.gbps * 1000), max_comms: maxConnections, max_recvs: maxGroup, merged_count: 1,
			max_p2p_bytes: maxTransfer, max_coll_bytes: maxTransfer, max_multi_request: 1, rail: -1, plane: -1,
		}
		// Not NET_PTR_CUDA, which would promise to take a GPU's pointer with no dma-buf.
		if plugin.offersGPU {
			out.ptr_support |= C.NET_PTR_DMABUF
		}
		return nil
	})
}

//export odl_nccl_listen
func odl_nccl_listen(device C.int, handle unsafe.Pointer, listener *C.uintptr_t) C.int {
	return onDevice(device, func() error {
		*listener = C.uintptr_t(plugin.listen((*[handleSize]byte)(handle)))
		return nil
	})
}

func storeConnection(out *C.uintptr_t, c *connection) {
	*out = 0
	if c != nil {
		*out = C.uintptr_t(c.number)
	}
}

//export odl_nccl_connect
func odl_nccl_connect(device C.int, handle unsafe.Pointer, comm *C.uintptr_t) C.int {
	return onDevice(device, func() error {
		c, err := plugin.connect((*[handleSize]byte)(handle))
		storeConnection(comm, c)
		return err
	})
}

//export odl_nccl_accept
func odl_nccl_accept(listener C.uintptr_t, comm *C.uintptr_t) C.int {
	return run(func() error {
		c, err := plugin.accept(uint64(listener))
		storeConnection(comm, c)
		return err
	})
}

//export odl_nccl_close_listener
func odl_nccl_close_listener(listener C.uintptr_t) C.int {
	return run(func() error {
		plugin.closeListener(uint64(listener))
		return nil
	})
}

func onConnection(comm C.uintptr_t, call func(*connection) error) C.int {
	return run(func() error {
		c := plugin.find(uint64(comm))
		if c == nil {
			return fmt.Errorf("%w: the connection is not open", errUsage)
		}
		return call(c)
	})
}

//export odl_nccl_close
func odl_nccl_close(comm C.uintptr_t) C.int {
	if comm == 0 {
		return C.NET_SUCCESS
	}
	return onConnection(comm, func(c *connection) error {
		plugin.close(c)
		return nil
	})
}

//export odl_nccl_register
func odl_nccl_register(data unsafe.Pointer, size C.size_t, kind C.int, region *C.uintptr_t) C.int {
	return run(func() error {
		if kind != C.NET_PTR_HOST {
			return fmt.Errorf("%w: GPU memory can be registered only as a dma-buf", errUsage)
		}
		key, err := plugin.register(unsafe.Slice((*byte)(data), size))
		*region = C.uintptr_t(key)
		return err
	})
}

//export odl_nccl_register_dmabuf
func odl_nccl_register_dmabuf(address C.uintptr_t, size C.size_t, offset C.uint64_t, fd C.int, region *C.uintptr_t) C.int {
	return run(func() error {
		key, err := plugin.registerGPU(uint64(address), uint64(size), int(fd), uint64(offset))
		*region = C.uintptr_t(key)
		return err
	})
}

//export odl_nccl_deregister
func odl_nccl_deregister(region C.uintptr_t) C.int {
	if region == 0 {
		return C.NET_SUCCESS
	}
	return run(func() error { return plugin.deregister(uint64(region)) })
}

func newPart(data unsafe.Pointer, size C.size_t, tag C.int, region C.uintptr_t) (part, error) {
	if size > maxTransfer {
		return part{}, fmt.Errorf("%w: %d bytes are more than the %d of one transfer", errUsage, size, maxTransfer)
	}
	p := part{memory: unsafe.Slice((*byte)(data), size), tag: int32(tag), region: plugin.domain.Lookup(uint64(region))}
	if p.region.IsOpaque() && size > 0 {
		var ok bool
		if p.memory, ok = p.region.Slice(uint64(uintptr(data)), uint64(size)); !ok {
			return part{}, fmt.Errorf("%w: %d bytes at %p are outside their region", errUsage, size, data)
		}
	}
	return p, nil
}

//export odl_nccl_send
func odl_nccl_send(comm C.uintptr_t, data unsafe.Pointer, size C.size_t, tag C.int, region C.uintptr_t, request *C.uintptr_t) C.int {
	*request = 0
	return onConnection(comm, func(c *connection) error {
		p, err := newPart(data, size, tag, region)
		if err != nil {
			return err
		}
		id, err := plugin.send(c, p)
		*request = C.uintptr_t(id)
		return err
	})
}

//export odl_nccl_receive
func odl_nccl_receive(comm C.uintptr_t, n C.int, data *unsafe.Pointer, sizes *C.size_t, tags *C.int,
	regions, request *C.uintptr_t,
) C.int {
	*request = 0
	return onConnection(comm, func(c *connection) (err error) {
		if n < 1 || n > maxGroup {
			return fmt.Errorf("%w: a receive takes 1 to %d buffers, not %d", errUsage, maxGroup, n)
		}
		var parts [maxGroup]part
		for i := range n {
			parts[i], err = newPart(unsafe.Slice(data, n)[i], unsafe.Slice(sizes, n)[i], unsafe.Slice(tags, n)[i], unsafe.Slice(regions, n)[i])
			if err != nil {
				return err
			}
		}
		id, err := plugin.receive(c, parts[:n])
		*request = C.uintptr_t(id)
		return err
	})
}

//export odl_nccl_flush
func odl_nccl_flush(comm C.uintptr_t, n C.int, data *unsafe.Pointer, sizes *C.int, regions, request *C.uintptr_t) C.int {
	*request = 0
	return onConnection(comm, func(c *connection) (err error) {
		if n < 0 || n > maxGroup {
			return fmt.Errorf("%w: a flush takes up to %d buffers, not %d", errUsage, maxGroup, n)
		}
		var parts [maxGroup]part
		for i := range n {
			size := C.size_t(min(max(unsafe.Slice(sizes, n)[i], 0), 1))
			parts[i], err = newPart(unsafe.Slice(data, n)[i], size, 0, unsafe.Slice(regions, n)[i])
			if err != nil {
				return err
			}
		}
		id, err := plugin.flush(c, parts[:n])
		*request = C.uintptr_t(id)
		return err
	})
}

//export odl_nccl_test
func odl_nccl_test(request C.uintptr_t, done, sizes *C.int) C.int {
	*done = 0
	return run(func() error {
		ended, err := plugin.test(uint64(request), func(count int) []int32 {
			if sizes == nil {
				return nil
			}
			return unsafe.Slice((*int32)(sizes), count)
		})
		if ended {
			*done = 1
		}
		return err
	})
}

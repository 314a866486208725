package stream

/*
#cgo CFLAGS: -I${SRCDIR}/include
#include <odl_tb5/odl_tb5.h>
#include <stdbool.h>
#include <stdlib.h>

// The compiler checks each export against the public header, so const must be spelled.
typedef const char *const_text;
typedef const void *const_bytes;

struct odl_tb5_handle {
	uintptr_t device;
	uintptr_t core;
};
*/
import "C"

import (
	"errors"
	"time"
	"unsafe"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/internal/dmabuf"
	"odl/internal/guard"
	"odl/internal/handle"
	"odl/internal/limits"
)

func status(errno unix.Errno) C.int { return -C.int(errno) }

func milliseconds(ms C.uint32_t) time.Duration { return time.Duration(ms) * time.Millisecond }

func store[T any](pointer *T, value T) {
	if pointer != nil {
		*pointer = value
	}
}

// panicked is the result of a call that panicked.
const panicked = -C.int(unix.EIO)

// devices holds the open handles.
var devices handle.Table[device]

// thisCore tells our handles from those that a forked child inherited from its parent's core.
func thisCore() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(&devices))) }

// onDevice runs a call with the handle locked.
func onDevice(h C.odl_tb5_t, call func(*device) unix.Errno) (result C.int) {
	if h == nil {
		return status(unix.EINVAL)
	}
	if h.core != thisCore() {
		return status(unix.ENOTRECOVERABLE)
	}
	defer guard.Return(&result, panicked)
	return status(devices.Get(uint32(h.device)).run(call))
}

func onStream(h C.odl_tb5_t, id C.uint8_t, call func(*device, *stream) unix.Errno) C.int {
	return onDevice(h, func(d *device) unix.Errno {
		if s := &d.streams[id]; s.open && id != doubleStream {
			return call(d, s)
		}
		return unix.ENOENT
	})
}

func openIndex(out *C.odl_tb5_t, index int) C.int {
	return openHandle(out, zap.Int("index", index), func() (*device, error) { return open(index) })
}

func openHandle(out *C.odl_tb5_t, which zap.Field, open func() (*device, error)) (result C.int) {
	defer guard.Return(&result, panicked)
	d, err := open()
	if err != nil {
		limits.Explain(err)
		errno := unix.EINVAL
		errors.As(err, &errno)
		if errno != unix.ENOENT { // programs probe for devices
			fabric.Log().Error("cannot open the device", which, zap.Error(err))
		}
		return status(errno)
	}
	*out = (C.odl_tb5_t)(C.malloc(C.sizeof_struct_odl_tb5_handle))
	(*out).device, (*out).core = C.uintptr_t(devices.Add(d)), thisCore()
	return 0
}

//export odl_tb5_open
func odl_tb5_open(out *C.odl_tb5_t, index C.int) C.int {
	if out == nil {
		return status(unix.EINVAL)
	}
	return openIndex(out, int(index))
}

//export odl_tb5_open_path
func odl_tb5_open_path(out *C.odl_tb5_t, path C.const_text) C.int {
	if out == nil || path == nil {
		return status(unix.EINVAL)
	}
	index, errno := indexOfPath(C.GoString(path))
	if errno != 0 {
		return status(errno)
	}
	return openIndex(out, index)
}

//export odl_tb5_open_host
func odl_tb5_open_host(out *C.odl_tb5_t, host C.const_text) C.int {
	if out == nil || host == nil {
		return status(unix.EINVAL)
	}
	name := C.GoString(host)
	return openHandle(out, zap.String("host", name), func() (*device, error) { return openHost(name) })
}

//export odl_tb5_close
func odl_tb5_close(h C.odl_tb5_t) {
	if h == nil || h.core != thisCore() {
		return
	}
	defer guard.Handle(nil)
	devices.Get(uint32(h.device)).close()
	devices.Remove(uint32(h.device))
	C.free(unsafe.Pointer(h))
}

//export odl_tb5_get_peer
func odl_tb5_get_peer(h C.odl_tb5_t, info *C.struct_odl_tb5_peer_info) C.int {
	if info == nil {
		return status(unix.EINVAL)
	}
	return onDevice(h, func(d *device) unix.Errno {
		*info = C.struct_odl_tb5_peer_info{state: C.ODL_TB5_STATE_DISCONNECTED}
		d.progress()
		if d.isReady() {
			info.state = C.ODL_TB5_STATE_READY
		}
		info.link_speed, info.link_width = C.uint32_t(d.cable.LaneGbps), C.uint32_t(d.cable.Lanes)
		*(*[16]byte)(unsafe.Pointer(&info.uuid)) = d.cable.PeerUUID
		copy((*[63]byte)(unsafe.Pointer(&info.vendor_name))[:], d.cable.PeerVendor)
		copy((*[63]byte)(unsafe.Pointer(&info.device_name))[:], d.cable.PeerName)
		return 0
	})
}

//export odl_tb5_wait_peer
func odl_tb5_wait_peer(h C.odl_tb5_t, ms C.int) C.int {
	return onDevice(h, func(d *device) unix.Errno { return d.waitReady(milliseconds(C.uint32_t(max(ms, 0)))) })
}

//export odl_tb5_get_fd
func odl_tb5_get_fd(h C.odl_tb5_t) C.int {
	var fd int
	result := onDevice(h, func(d *device) unix.Errno {
		fd, d.ready.exposed = d.ready.theirs, true
		return 0
	})
	if result != 0 {
		return result
	}
	return C.int(fd)
}

//export odl_tb5_stream_open
func odl_tb5_stream_open(h C.odl_tb5_t, id C.uint8_t, out *C.uint8_t) C.int {
	if out == nil {
		return status(unix.EINVAL)
	}
	return onDevice(h, func(d *device) unix.Errno {
		opened, errno := d.openStream(uint8(id))
		if errno == 0 {
			*out = C.uint8_t(opened)
		}
		return errno
	})
}

//export odl_tb5_stream_close
func odl_tb5_stream_close(h C.odl_tb5_t, id C.uint8_t) C.int {
	return onStream(h, id, func(d *device, s *stream) unix.Errno {
		d.closeStream(s)
		return 0
	})
}

func sendOnStream(h C.odl_tb5_t, id, dst C.uint8_t, data []byte) C.int {
	switch {
	case len(data) == 0 || dst == doubleStream:
		return status(unix.EINVAL)
	case len(data) > maxMessage:
		return status(unix.EMSGSIZE)
	}
	return onStream(h, id, func(d *device, s *stream) unix.Errno { return d.send(s, uint8(dst), data) })
}

//export odl_tb5_stream_send
func odl_tb5_stream_send(h C.odl_tb5_t, id, dst C.uint8_t, data C.const_bytes, length C.uint32_t) C.int {
	if data == nil {
		return status(unix.EINVAL)
	}
	return sendOnStream(h, id, dst, unsafe.Slice((*byte)(data), length))
}

//export odl_tb5_stream_recv
func odl_tb5_stream_recv(h C.odl_tb5_t, id C.uint8_t, buffer unsafe.Pointer, room C.uint32_t,
	source *C.uint8_t, length *C.uint32_t,
) C.int {
	if buffer == nil || room == 0 {
		return status(unix.EINVAL)
	}
	return onStream(h, id, func(d *device, s *stream) unix.Errno {
		got := d.take(s, unsafe.Slice((*byte)(buffer), room))
		if got.errno == 0 || got.errno == unix.EMSGSIZE {
			store(source, C.uint8_t(got.source))
			store(length, C.uint32_t(got.length))
		}
		return got.errno
	})
}

//export odl_tb5_stream_wait_tx
func odl_tb5_stream_wait_tx(h C.odl_tb5_t, id C.uint8_t, ms C.uint32_t) C.int {
	return onStream(h, id, func(d *device, s *stream) unix.Errno { return d.waitSent(s, milliseconds(ms)) })
}

//export odl_tb5_stream_wait_rx
func odl_tb5_stream_wait_rx(h C.odl_tb5_t, id C.uint8_t, ms C.uint32_t) C.int {
	return onStream(h, id, func(d *device, s *stream) unix.Errno { return d.waitReceived(s, milliseconds(ms)) })
}

// withDmabuf runs a call on a mapped range. The mapping is made before the handle is locked, since
// it may wait for a device, and is closed afterwards unless the call has kept it.
func withDmabuf(fd C.int, offset, length uint64, access dmabuf.Access, call func(*lent) C.int) C.int {
	if fd < 0 {
		return status(unix.EBADF)
	} else if length > maxMessage {
		return status(unix.EMSGSIZE)
	}
	mapping, err := dmabuf.Open(int(fd), offset, length, access)
	loan := lent{Buffer: mapping}
	if err == nil {
		defer func() {
			if !loan.kept {
				_ = loan.close(access) // the CPU wrote nothing, so there is nothing to lose
			}
		}()
		err = errors.Join(mapping.Begin(access), loan.register())
	}
	if err != nil {
		fabric.Log().Info("refusing a dma-buf", zap.Error(err))
		return status(dmabuf.Errno(err))
	}
	return call(&loan)
}

//export odl_tb5_stream_send_dmabuf
func odl_tb5_stream_send_dmabuf(h C.odl_tb5_t, id, dst C.uint8_t, fd C.int, offset, length C.uint64_t) C.int {
	return withDmabuf(fd, uint64(offset), uint64(length), dmabuf.Read, func(mapping *lent) C.int {
		if dst == doubleStream {
			return status(unix.EINVAL)
		}
		return onStream(h, id, func(d *device, s *stream) unix.Errno { return d.sendMapped(s, uint8(dst), mapping) })
	})
}

//export odl_tb5_stream_recv_dmabuf
func odl_tb5_stream_recv_dmabuf(h C.odl_tb5_t, id C.uint8_t, fd C.int, offset, length C.uint64_t) C.int {
	return withDmabuf(fd, uint64(offset), uint64(length), dmabuf.Write, func(mapping *lent) C.int {
		return onStream(h, id, func(d *device, s *stream) unix.Errno { return d.takeMapped(s, mapping) })
	})
}

//export odl_stream_back_buffer
func odl_stream_back_buffer(h C.odl_tb5_t, sending C.bool, buffer *unsafe.Pointer, size *C.size_t) C.int {
	return onDevice(h, func(d *device) unix.Errno {
		back := d.double.rx.back
		if sending {
			back = d.double.tx.back
		}
		*buffer = unsafe.Pointer(&back[0])
		store(size, doubleSize)
		return 0
	})
}

//export odl_tb5_get_buf_info
func odl_tb5_get_buf_info(h C.odl_tb5_t, txSize, rxSize *C.uint64_t) C.int {
	return onDevice(h, func(*device) unix.Errno {
		store(txSize, doubleSize)
		store(rxSize, doubleSize)
		return 0
	})
}

//export odl_tb5_swap_tx
func odl_tb5_swap_tx(h C.odl_tb5_t) C.int {
	return onDevice(h, func(d *device) unix.Errno {
		d.double.tx.swap()
		return 0
	})
}

//export odl_tb5_swap_rx
func odl_tb5_swap_rx(h C.odl_tb5_t) C.int {
	return onDevice(h, func(d *device) unix.Errno {
		d.double.rx.swap()
		return 0
	})
}

//export odl_tb5_send
func odl_tb5_send(h C.odl_tb5_t, offset, length C.size_t) C.int {
	return onDevice(h, func(d *device) unix.Errno { return d.sendDouble(d.double.tx.span(uint64(offset), uint64(length))) })
}

//export odl_tb5_send_ctrl
func odl_tb5_send_ctrl(h C.odl_tb5_t, offset, length C.size_t) C.int {
	return odl_tb5_send(h, offset, length)
}

//export odl_tb5_recv
func odl_tb5_recv(h C.odl_tb5_t, offset, length C.size_t) C.int {
	return onDevice(h, func(d *device) unix.Errno { return d.postDouble(d.double.rx.span(uint64(offset), uint64(length))) })
}

//export odl_tb5_send_dmabuf
func odl_tb5_send_dmabuf(h C.odl_tb5_t, fd C.int, offset C.off_t, length C.size_t) C.int {
	return withDmabuf(fd, uint64(offset), uint64(length), dmabuf.Read, func(mapping *lent) C.int {
		return onDevice(h, func(d *device) unix.Errno { return d.sendMapped(&d.streams[doubleStream], doubleStream, mapping) })
	})
}

//export odl_tb5_recv_dmabuf
func odl_tb5_recv_dmabuf(h C.odl_tb5_t, fd C.int, offset C.off_t, length C.size_t) C.int {
	return withDmabuf(fd, uint64(offset), uint64(length), dmabuf.Write, func(mapping *lent) C.int {
		return onDevice(h, func(d *device) unix.Errno { return d.takeMapped(d.openDouble(), mapping) })
	})
}

func reportCounts(h C.odl_tb5_t, out *C.struct_odl_tb5_completion, call func(*device) (counts, unix.Errno)) C.int {
	if out == nil {
		return status(unix.EINVAL)
	}
	return onDevice(h, func(d *device) unix.Errno {
		now, errno := call(d)
		out.tx_completed, out.tx_submitted = C.uint32_t(now.txCompleted), C.uint32_t(now.txSubmitted)
		out.rx_completed, out.rx_submitted = C.uint32_t(now.rxCompleted), C.uint32_t(now.rxSubmitted)
		return errno
	})
}

//export odl_tb5_poll
func odl_tb5_poll(h C.odl_tb5_t, out *C.struct_odl_tb5_completion) C.int {
	return reportCounts(h, out, (*device).pollDouble)
}

//export odl_tb5_wait_tx
func odl_tb5_wait_tx(h C.odl_tb5_t, out *C.struct_odl_tb5_completion) C.int {
	return reportCounts(h, out, func(d *device) (counts, unix.Errno) { return d.waitDouble(&d.double.tx) })
}

//export odl_tb5_wait_rx
func odl_tb5_wait_rx(h C.odl_tb5_t, out *C.struct_odl_tb5_completion) C.int {
	return reportCounts(h, out, func(d *device) (counts, unix.Errno) { return d.waitDouble(&d.double.rx) })
}

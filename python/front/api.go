// Package front is what the Python package calls in libodl_tb5.so. The two ship together, so these
// functions are in no header, and promise nothing to other programs.
//
// Each returns 0 or a negative errno. Python runs signal handlers only between calls, so one that has
// waited for pauseTime returns -EAGAIN, and is then made again.
package front

/*
#include <stdbool.h>
#include <stdint.h>

// odl_tb5/_core.py has the same structure. text is an address, or says why the call failed.
struct odl_python_report {
	uint64_t value;
	char text[504];
};
*/
import "C"

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/fabric/socket"
	"odl/internal/guard"
	"odl/internal/handle"
	"odl/internal/netconn"
)

type report = C.struct_odl_python_report

const panicked = -C.int(unix.EIO)

var objects handle.Table[object]

func setText(r *report, text string) {
	room := unsafe.Slice((*byte)(unsafe.Pointer(&r.text[0])), len(r.text))
	room[copy(room[:len(room)-1], text)] = 0
}

func errnoOf(err error) unix.Errno {
	errno := unix.EINVAL
	switch {
	case errors.Is(err, netconn.ErrPaused):
		return unix.EAGAIN
	case errors.Is(err, io.EOF):
		return unix.ENODATA
	case errors.Is(err, os.ErrDeadlineExceeded):
		return unix.ETIMEDOUT
	case errors.Is(err, net.ErrClosed):
		return unix.EBADF
	case errors.Is(err, socket.ErrNoHost):
		return unix.EHOSTUNREACH
	}
	errors.As(err, &errno)
	return errno
}

func finish(r *report, err error) C.int {
	if err == nil {
		return 0
	}
	setText(r, err.Error())
	return -C.int(errnoOf(err))
}

// onObject runs a call on a handle's object.
func onObject(h C.uint64_t, r *report, call func(*object) error) (result C.int) {
	defer guard.Return(&result, panicked)
	o := objects.Find(uint64(h))
	if o == nil {
		return finish(r, net.ErrClosed)
	}
	return finish(r, call(o))
}

// deadlineIn takes a timeout in nanoseconds, which is negative for none.
func deadlineIn(timeout C.int64_t) time.Time {
	if timeout < 0 {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(timeout))
}

// odl_python_listen gives a listener's handle and address.
//
//export odl_python_listen
func odl_python_listen(address *C.char, r *report) (result C.int) {
	defer guard.Return(&result, panicked)
	listener, err := netconn.Listen(C.GoString(address))
	if err == nil {
		r.value = C.uint64_t(objects.Add(&object{listener: listener}))
		setText(r, listener.Addr().String())
	}
	return finish(r, err)
}

// odl_python_dial gives the handle of a dial that has begun.
//
//export odl_python_dial
func odl_python_dial(address *C.char, r *report) (result C.int) {
	defer guard.Return(&result, panicked)
	r.value = C.uint64_t(objects.Add(&object{dial: beginDial(C.GoString(address))}))
	return 0
}

// odl_python_take gives the handle and the peer's address of a listener's next connection, or of a dial's.
//
//export odl_python_take
func odl_python_take(h C.uint64_t, timeout C.int64_t, r *report) C.int {
	return onObject(h, r, func(o *object) error {
		conn, err := o.take(deadlineIn(timeout))
		if err == nil {
			r.value = C.uint64_t(objects.Add(&object{conn: conn}))
			setText(r, conn.RemoteAddr().String())
		}
		return err
	})
}

// odl_python_move sends or fills a buffer from the offset in r.value, which it advances. After -EAGAIN the
// buffer may be on loan, until a call with the same one has another result. A timeout of 0 brings that about.
//
//export odl_python_move
func odl_python_move(h C.uint64_t, sending C.bool, data unsafe.Pointer, length C.uint64_t, timeout C.int64_t, r *report) C.int {
	return onObject(h, r, func(o *object) error {
		n, err := o.move(bool(sending), unsafe.Slice((*byte)(data), length)[r.value:], deadlineIn(timeout))
		r.value += C.uint64_t(n)
		return err
	})
}

// odl_python_close closes an object. Its handle stays, for calls that have paused, unless release is set.
//
//export odl_python_close
func odl_python_close(h C.uint64_t, release C.bool, r *report) C.int {
	return onObject(h, r, func(o *object) error {
		if release {
			defer objects.Remove(uint32(h))
		}
		return o.close()
	})
}

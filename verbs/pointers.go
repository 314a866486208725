package verbs

// #include "objects.h"
import "C"

import (
	"sync/atomic"
	"unsafe"
)

// These give Go types to the program's memory and to the C halves of objects.

func bytesAt(start unsafe.Pointer, length int) []byte { return unsafe.Slice((*byte)(start), length) }

func bytesOf(word *C.uint64_t) []byte { return bytesAt(unsafe.Pointer(word), 8) }

// inlineBytes returns the memory of an element that needs no key.
func inlineBytes(sge *C.struct_ibv_sge) []byte {
	return bytesAt(*(*unsafe.Pointer)(unsafe.Pointer(&sge.addr)), int(sge.length))
}

func elements(list *C.struct_ibv_sge, count C.int) []C.struct_ibv_sge {
	return unsafe.Slice(list, count)
}

// shared returns a counter that C also reads or writes.
func shared(counter *C.uint32_t) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(counter)) }

func rdmaOf(wr *C.struct_ibv_send_wr) *C.struct_odl_wr_rdma {
	return (*C.struct_odl_wr_rdma)(unsafe.Pointer(&wr.wr))
}

func atomicOf(wr *C.struct_ibv_send_wr) *C.struct_odl_wr_atomic {
	return (*C.struct_odl_wr_atomic)(unsafe.Pointer(&wr.wr))
}

func datagramOf(wr *C.struct_ibv_send_wr) *C.struct_odl_wr_ud {
	return (*C.struct_odl_wr_ud)(unsafe.Pointer(&wr.wr))
}

package rdmacm

// #include "library.h"
import "C"

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// expecting runs a step that leads to an event, which odl_rdma_complete takes for a synchronous id.
// An asynchronous id may be gone as soon as the step has run, destroyed by whoever took the event.
func (id *cmID) expecting(step func() error) error {
	if id.own == nil {
		return step()
	}
	err := step()
	id.awaiting = err == nil
	return err
}

// odl_rdma_is_synchronous says whether a call on the id must be followed by odl_rdma_complete.
//
//export odl_rdma_is_synchronous
func odl_rdma_is_synchronous(c *C.struct_rdma_cm_id) C.int {
	if id, err := idsByPointer.find(c); err == nil && id.own != nil {
		return 1
	}
	return 0
}

// odl_rdma_complete gives the outcome of a synchronous id's last call.
//
//export odl_rdma_complete
func odl_rdma_complete(c *C.struct_rdma_cm_id) C.int {
	return withID("an rdma_cm call", c, func(id *cmID) error {
		if !id.awaiting {
			return nil
		}
		return id.takeEvent()
	})
}

// takeEvent puts the next event in id->event, and returns its status.
func (id *cmID) takeEvent() error {
	event, err := id.own.next()
	if err != nil {
		return err
	}
	id.dropEvent()
	id.c.event, id.awaiting = event, false
	switch {
	case event.status > 0:
		return fmt.Errorf("the peer gave reason %d: %w", event.status, unix.ECONNREFUSED)
	case event.status < 0:
		return fmt.Errorf("event %d: %w", event.event, unix.Errno(-event.status))
	}
	return nil
}

func (id *cmID) dropEvent() {
	if id.c.event != nil {
		_ = acknowledge(id.c.event) // fails only if the application has done it for us
		id.c.event = nil
	}
}

//export odl_rdma_get_request
func odl_rdma_get_request(c *C.struct_rdma_cm_id, out **C.struct_rdma_cm_id) C.int {
	return withID("rdma_get_request", c, func(listener *cmID) error {
		if info := listener.Info(); listener.own == nil || !info.Src.IsValid() || info.Dst.IsValid() {
			return invalid("the id is not a synchronous listener")
		}
		event, err := listener.own.next()
		if err != nil {
			return err
		}
		id, err := idsByPointer.find(event.id)
		if err != nil {
			return err
		}
		id.c.event = event
		if listener.template != nil {
			attr := *listener.template
			if err := id.createPlainQP(listener.c.pd, &attr); err != nil {
				id.destroy()
				return err
			}
		}
		*out = id.c
		return nil
	})
}

//export odl_rdma_create_ep
func odl_rdma_create_ep(out **C.struct_rdma_cm_id, res *C.struct_rdma_addrinfo, pd *C.struct_ibv_pd, attr *C.struct_ibv_qp_init_attr) C.int {
	return call("rdma_create_ep", func() error {
		space := uint32(res.ai_port_space)
		id, err := createID(nil, nil, space, cmp.Or(uint32(res.ai_qp_type), qpTypeOf(space)))
		if err != nil {
			return err
		}
		if res.ai_flags&C.RAI_PASSIVE != 0 {
			err = id.preparePassive(res, pd, attr)
		} else {
			err = id.prepareActive(res, pd, attr)
		}
		if err != nil {
			id.destroy()
			return err
		}
		*out = id.c
		return nil
	})
}

func (id *cmID) preparePassive(res *C.struct_rdma_addrinfo, pd *C.struct_ibv_pd, attr *C.struct_ibv_qp_init_attr) error {
	id.c.pd = pd
	if attr != nil {
		template := *attr
		template.qp_type = id.c.qp_type
		id.template = &template
	}
	return id.bind(res.ai_src_addr)
}

// prepareActive need not wait, since resolving queues its event before it returns.
func (id *cmID) prepareActive(res *C.struct_rdma_addrinfo, pd *C.struct_ibv_pd, attr *C.struct_ibv_qp_init_attr) error {
	resolveAddr := func() error { return id.resolveAddr(res.ai_src_addr, res.ai_dst_addr) }
	for _, step := range []func() error{resolveAddr, id.takeEvent, id.ResolveRoute, id.takeEvent} {
		if err := step(); err != nil {
			return err
		}
	}
	if attr == nil {
		return nil
	}
	attr.qp_type = id.c.qp_type
	return id.createPlainQP(pd, attr)
}

//export odl_rdma_destroy_ep
func odl_rdma_destroy_ep(c *C.struct_rdma_cm_id) C.int {
	return withID("rdma_destroy_ep", c, func(id *cmID) error {
		defer id.destroy()
		return errors.Join(id.destroyQP(), id.destroySRQ())
	})
}

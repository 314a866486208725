package rdmacm

// #include "library.h"
import "C"

import (
	"errors"
	"unsafe"

	"odl/verbs/cm/handshake"
)

const maxRetries = 7

// defaultParam stands in for a NULL rdma_conn_param.
var defaultParam = C.struct_rdma_conn_param{
	responder_resources: C.RDMA_MAX_RESP_RES,
	initiator_depth:     C.RDMA_MAX_INIT_DEPTH,
	retry_count:         maxRetries,
	rnr_retry_count:     maxRetries,
}

func privateData(data unsafe.Pointer, length C.uint8_t) []byte {
	if data == nil {
		return nil
	}
	return unsafe.Slice((*byte)(data), length)
}

// offer builds our half of the handshake from the application's wishes.
func (id *cmID) offer(param *C.struct_rdma_conn_param) (handshake.Params, []byte, error) {
	if err := id.requireDevice(); err != nil {
		return handshake.Params{}, nil, err
	}
	p := id.device.limits
	if param == nil {
		if id.c.qp == nil && !id.datagram() {
			return p, nil, invalid("an id with no queue pair needs connection parameters")
		}
		param = &defaultParam
	}
	p.PSN, p.QPN, p.SRQ = id.psn, uint32(param.qp_num), uint8(param.srq)
	if qp := id.c.qp; qp != nil {
		p.QPN, p.SRQ = uint32(qp.qp_num), 0
		if qp.srq != nil {
			p.SRQ = 1
		}
	}
	data := privateData(param.private_data, param.private_data_len)
	if id.datagram() {
		p.QKey = C.RDMA_UDP_QKEY
		return p, data, nil
	}
	p.FlowControl = uint8(param.flow_control)
	p.RetryCount = uint8(min(param.retry_count, maxRetries))
	p.RNRRetryCount = uint8(min(param.rnr_retry_count, maxRetries))

	limit := id.device.limits
	if peer := id.Info().Peer; peer != nil {
		p.ResponderResources, p.InitiatorDepth = id.readsWith(peer)
	}
	if param.responder_resources != C.RDMA_MAX_RESP_RES {
		p.ResponderResources = uint8(param.responder_resources)
	}
	if param.initiator_depth != C.RDMA_MAX_INIT_DEPTH {
		p.InitiatorDepth = uint8(param.initiator_depth)
	}
	if p.ResponderResources > limit.ResponderResources || p.InitiatorDepth > limit.InitiatorDepth {
		return p, nil, invalid("responder_resources may be at most %d and initiator_depth %d",
			limit.ResponderResources, limit.InitiatorDepth)
	}
	return p, data, nil
}

// readsWith returns how many reads we answer and issue at once if the peer has its way.
func (id *cmID) readsWith(peer *handshake.Params) (answered, issued uint8) {
	limit := id.device.limits
	return min(peer.InitiatorDepth, limit.ResponderResources), min(peer.ResponderResources, limit.InitiatorDepth)
}

//export odl_rdma_listen
func odl_rdma_listen(c *C.struct_rdma_cm_id, _ C.int) C.int {
	return withID("rdma_listen", c, func(id *cmID) error {
		defer id.publishRoute()
		return id.Listen()
	})
}

//export odl_rdma_connect
func odl_rdma_connect(c *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param) C.int {
	return withID("rdma_connect", c, func(id *cmID) error {
		offer, data, err := id.offer(param)
		if err != nil {
			return err
		}
		return id.expecting(func() error { return id.Connect(offer, data) })
	})
}

// finishConnecting acts on the reply for an id that has its own queue pair.
func (id *cmID) finishConnecting() error {
	if err := id.connectQP(id.Info()); err != nil {
		return errors.Join(err, id.Reject(handshake.ReasonConsumer, nil), id.flushQP())
	}
	return id.Establish()
}

//export odl_rdma_establish
func odl_rdma_establish(c *C.struct_rdma_cm_id) C.int {
	return withID("rdma_establish", c, func(id *cmID) error {
		if id.c.qp != nil {
			return invalid("an id that has a queue pair establishes itself")
		}
		return id.Establish()
	})
}

//export odl_rdma_accept
func odl_rdma_accept(c *C.struct_rdma_cm_id, param *C.struct_rdma_conn_param) C.int {
	return withID("rdma_accept", c, func(id *cmID) error {
		offer, data, err := id.offer(param)
		if err != nil {
			return err
		}
		if err := id.CanAccept(offer, data); err != nil {
			return err
		}
		if id.datagram() {
			defer id.dropEvent() // the private data may lie in it
			return id.Accept(offer, data)
		}
		info := id.Info()
		info.Local = &offer
		if err := id.connectQP(info); err != nil {
			return err
		}
		if err := id.expecting(func() error { return id.Accept(offer, data) }); err != nil {
			return errors.Join(err, id.flushQP())
		}
		return nil
	})
}

//export odl_rdma_reject
func odl_rdma_reject(c *C.struct_rdma_cm_id, data unsafe.Pointer, length C.uint8_t) C.int {
	return withID("rdma_reject", c, func(id *cmID) error {
		return id.Reject(handshake.ReasonConsumer, privateData(data, length))
	})
}

//export odl_rdma_reject_ece
func odl_rdma_reject_ece(c *C.struct_rdma_cm_id, data unsafe.Pointer, length C.uint8_t) C.int {
	return withID("rdma_reject_ece", c, func(id *cmID) error {
		return id.Reject(handshake.ReasonVendorOption, privateData(data, length))
	})
}

//export odl_rdma_notify
func odl_rdma_notify(c *C.struct_rdma_cm_id, event uint32) C.int {
	return withID("rdma_notify", c, func(id *cmID) error {
		if event != C.IBV_EVENT_COMM_EST {
			return invalid("event %d means nothing to a connection", event)
		}
		return id.NotifyEstablished()
	})
}

//export odl_rdma_disconnect
func odl_rdma_disconnect(c *C.struct_rdma_cm_id) C.int {
	return withID("rdma_disconnect", c, func(id *cmID) error {
		if err := id.flushQP(); err != nil {
			return err
		}
		if id.own == nil {
			return id.BeginDisconnect()
		}
		if err := id.Disconnect(); err != nil {
			return err
		}
		// Disconnected is queued by now, unless the application has taken it already.
		if err := id.takeEvent(); !errors.Is(err, errNoEvent) {
			return err
		}
		return nil
	})
}

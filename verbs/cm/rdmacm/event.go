package rdmacm

// #include "library.h"
import "C"

import (
	"sync"
	"unsafe"

	"go.uber.org/zap"

	"odl/fabric"
	"odl/verbs/cm/handshake"
)

type channel struct {
	*handshake.Channel
	c *C.struct_rdma_event_channel
	// taking keeps a second reader from a request's next event until the first has made its id.
	taking sync.Mutex
}

var (
	channels registry[*C.struct_rdma_event_channel, *channel]
	events   registry[*C.struct_rdma_cm_event, *handshake.Event]
)

func newChannel() (*channel, error) {
	core, err := handshake.NewChannel()
	if err != nil {
		return nil, err
	}
	ch := &channel{Channel: core, c: allocate[C.struct_rdma_event_channel]()}
	ch.c.fd = C.int(core.Fd())
	channels.add(ch.c, ch)
	return ch, nil
}

// retired keeps the memory of the last few channels, for threads that come to them a moment late.
var retired struct {
	sync.Mutex
	channels [64]*C.struct_rdma_event_channel
	oldest   int
}

func (ch *channel) destroy() {
	ch.c.fd = C.ODL_CM_DESTROYED
	channels.remove(ch.c)
	ch.Close()

	retired.Lock()
	defer retired.Unlock()
	release(retired.channels[retired.oldest])
	retired.channels[retired.oldest] = ch.c
	retired.oldest = (retired.oldest + 1) % len(retired.channels)
}

//export odl_rdma_create_event_channel
func odl_rdma_create_event_channel(out **C.struct_rdma_event_channel) C.int {
	return call("rdma_create_event_channel", func() error {
		ch, err := newChannel()
		if err == nil {
			*out = ch.c
		}
		return err
	})
}

//export odl_rdma_destroy_event_channel
func odl_rdma_destroy_event_channel(c *C.struct_rdma_event_channel) C.int {
	return call("rdma_destroy_event_channel", func() error {
		ch, err := channels.find(c)
		if err == nil {
			ch.destroy()
		}
		return err
	})
}

//export odl_rdma_get_cm_event
func odl_rdma_get_cm_event(c *C.struct_rdma_event_channel, out **C.struct_rdma_cm_event) C.int {
	return call("rdma_get_cm_event", func() error {
		ch, err := channels.find(c)
		if err != nil {
			return err
		}
		if out == nil {
			return invalid("there is nowhere to put the event")
		}
		event, err := ch.next()
		if err == nil {
			*out = event
		}
		return err
	})
}

// next takes an event and does what librdmacm does before the application sees it.
func (ch *channel) next() (*C.struct_rdma_cm_event, error) {
	ch.taking.Lock()
	e := ch.Next()
	if e == nil {
		ch.taking.Unlock()
		return nil, errNoEvent
	}
	id, listener, err := ch.subjectOf(e)
	ch.taking.Unlock()
	if err != nil {
		e.Ack()
		return nil, err
	}
	id.publishRoute()
	switch {
	case e.Kind == handshake.ConnectResponse && id.c.qp != nil:
		e.Kind = handshake.Established
		if err := id.finishConnecting(); err != nil {
			fabric.Log().Warn("rdma_cm: cannot connect the queue pair", zap.Error(err))
			e.Kind, e.Status = handshake.ConnectError, -int(handshake.Errno(err))
		}
	case e.Kind == handshake.Rejected:
		_ = id.flushQP() // the rejection is the news, whatever state the queue pair was left in
	}
	event := id.describe(e)
	event.listen_id = listener
	events.add(event, e)
	return event, nil
}

// subjectOf finds the id that an event is about. For a request, it makes the id.
func (ch *channel) subjectOf(e *handshake.Event) (id *cmID, listenID *C.struct_rdma_cm_id, err error) {
	if e.Listener == nil {
		id, err = idsByHandshake.find(e.ID)
		return id, nil, err
	}
	listener, err := idsByHandshake.find(e.Listener)
	if err != nil {
		return nil, nil, err
	}
	id = register(e.ID, ch, listener.c.context, listener.c.ps, listener.c.qp_type)
	d, err := openDevice()
	if err == nil && listener.own != nil {
		err = id.migrate(nil)
	}
	if err != nil {
		id.destroy()
		return nil, nil, err
	}
	id.attach(d)
	return id, listener.c, nil
}

func (id *cmID) describe(e *handshake.Event) *C.struct_rdma_cm_event {
	record := allocate[C.struct_odl_cm_event]()
	event := &record.event
	event.id, event.event, event.status = id.c, uint32(e.Kind), C.int(e.Status)

	// Both members of the union begin with the private data.
	conn := (*C.struct_rdma_conn_param)(unsafe.Pointer(&event.param))
	if len(e.Data) > 0 {
		conn.private_data, conn.private_data_len = unsafe.Pointer(&record.private_data), C.uint8_t(len(e.Data))
		copy(unsafe.Slice((*byte)(conn.private_data), len(e.Data)), e.Data)
	}
	switch peer := id.Info().Peer; {
	case peer == nil || e.Status != 0 || e.Data == nil:
	case !id.datagram():
		// What the peer may send is what we must answer, and the reverse.
		conn.responder_resources = C.uint8_t(peer.InitiatorDepth)
		conn.initiator_depth = C.uint8_t(peer.ResponderResources)
		conn.flow_control, conn.srq = C.uint8_t(peer.FlowControl), C.uint8_t(peer.SRQ)
		conn.retry_count, conn.rnr_retry_count = C.uint8_t(peer.RetryCount), C.uint8_t(peer.RNRRetryCount)
		conn.qp_num = C.uint32_t(peer.QPN)
	case e.Kind == handshake.Established:
		ud := (*C.struct_rdma_ud_param)(unsafe.Pointer(&event.param))
		ud.ah_attr, ud.qp_num, ud.qkey = addressOf(peer), C.uint32_t(peer.QPN), C.uint32_t(peer.QKey)
	}
	return event
}

//export odl_rdma_ack_cm_event
func odl_rdma_ack_cm_event(event *C.struct_rdma_cm_event) C.int {
	return call("rdma_ack_cm_event", func() error { return acknowledge(event) })
}

func acknowledge(event *C.struct_rdma_cm_event) error {
	e, err := events.find(event)
	if err != nil {
		return err
	}
	events.remove(event)
	release(event)
	e.Ack()
	return nil
}

package transport

import (
	"errors"
	"fmt"
	"sync/atomic"

	"odl/fabric"
	"odl/fabric/socket"
)

const (
	// maxGroup is the most buffers in one receive.
	maxGroup = 8
	// maxRequests lets a sender fill every buffer of the 32 receives that NCCL may have in flight.
	maxRequests = 32 * maxGroup
)

// connection is a sending or a receiving end. NCCL posts to it from one thread at a time.
type connection struct {
	*socket.Conn
	// number is its handle plus a multiple of maxConnections that is never reused, so that a late
	// completion finds nothing.
	number   uint64
	requests [maxRequests]request
	next     int

	// Room for the operation being posted.
	op      fabric.Op
	receive fabric.Receive
	buffer  [1][]byte
	region  [1]*fabric.Region
}

// request is a send or a group of receives. Its results are the handler's while pending is not 0.
type request struct {
	used    atomic.Bool
	pending atomic.Int32
	count   int
	sizes   [maxGroup]int32
	status  fabric.Status
}

// part is one buffer of a transfer.
type part struct {
	memory []byte
	tag    int32
	region *fabric.Region // or nil
}

func (c *connection) requestID(index int) uint64 {
	return c.number*maxRequests + uint64(index)
}

func (t *transport) findRequest(id uint64) (*connection, *request) {
	if c := t.find(id / maxRequests); c != nil {
		return c, &c.requests[id%maxRequests]
	}
	return nil, nil
}

// begin takes a request for count operations. Its id is 0 if all are in use.
func (c *connection) begin(count int) (*request, uint64) {
	for range maxRequests {
		c.next = (c.next + 1) % maxRequests
		if r := &c.requests[c.next]; r.used.CompareAndSwap(false, true) {
			r.count, r.status = count, fabric.OK
			r.pending.Store(int32(count))
			return r, c.requestID(c.next)
		}
	}
	return nil, 0
}

// stage points the connection's lists at a part, and returns them with its tag.
func (c *connection) stage(p part) (buffer [][]byte, regions []*fabric.Region, tag uint64) {
	c.buffer[0], c.region[0] = p.memory, p.region
	if c.region[0] != nil {
		regions = c.region[:]
	}
	return c.buffer[:], regions, uint64(uint32(p.tag))
}

// send returns a request's id, or 0 if the caller should try again.
func (t *transport) send(c *connection, p part) (uint64, error) {
	r, id := c.begin(1)
	if r == nil {
		return 0, nil
	}
	// NCCL may exit once a send is complete, and then nobody would repeat a lost frame.
	c.op = fabric.Op{Flags: fabric.Delivered, Cookie: fabric.Cookie{Extra: id * maxGroup}}
	c.op.Buffer, c.op.Regions, c.op.Tag = c.stage(p)
	if t.wantsGPU {
		// A message that travels before its receive is stored in host memory, from where it cannot reach a GPU.
		c.op.Flags |= fabric.Matched
	}
	err := c.Post(&c.op)
	if err == nil {
		return id, nil
	}
	r.pending.Store(0)
	r.used.Store(false)
	if errors.Is(err, fabric.ErrAgain) {
		t.endpoint.Core().Progress()
		err = nil
	}
	return 0, err
}

// receive is as send. Each part takes the next message with its tag.
func (t *transport) receive(c *connection, parts []part) (uint64, error) {
	r, id := c.begin(len(parts))
	if r == nil {
		return 0, nil
	}
	for i, p := range parts {
		c.receive = fabric.Receive{Cookie: fabric.Cookie{Extra: id*maxGroup + uint64(i)}}
		c.receive.Buffer, c.receive.Regions, c.receive.Tag = c.stage(p)
		if err := c.Receive(&c.receive); err != nil {
			return 0, err
		}
	}
	return id, nil
}

// Complete implements fabric.Handler. A cookie names a request and one of its parts.
func (t *transport) Complete(done *fabric.Completion) {
	if _, r := t.findRequest(done.Cookie.Extra / maxGroup); r != nil {
		r.sizes[done.Cookie.Extra%maxGroup] = int32(done.Length)
		if done.Status != fabric.OK && !excusesFlush(done) {
			r.status = done.Status
		}
		r.pending.Add(-1)
	}
}

// test reports whether a request has ended. If so it frees it, and fills in what sizes returns.
func (t *transport) test(id uint64, sizes func(count int) []int32) (done bool, err error) {
	c, r := t.findRequest(id)
	if r == nil || !r.used.Load() {
		return false, fmt.Errorf("%w: the request is not in flight", errUsage)
	}
	if r.pending.Load() > 0 {
		t.endpoint.Core().Progress()
		if t.broken.Load() {
			return false, fabric.ErrInternal
		}
		if r.pending.Load() > 0 {
			return false, nil
		}
	}
	switch r.status {
	case fabric.OK:
	case fabric.ErrTruncated:
		return false, fmt.Errorf("%w: %w; do the ranks agree on their calls and their NCCL settings?", errUsage, r.status)
	case fabric.ErrAccess, fabric.ErrLocalAccess:
		hint := ""
		if t.wantsGPU {
			hint = "; GPU memory needs ODL_NCCL_DMABUF=1 on every rank, and a controller that can reach it"
		}
		return false, fmt.Errorf("a transfer with %s failed: %w%s", c.RemoteAddress(), r.status, hint)
	default:
		return false, fmt.Errorf("a transfer with %s failed: %w", c.RemoteAddress(), r.status)
	}
	copy(sizes(r.count), r.sizes[:])
	r.used.Store(false)
	return true, nil
}

package fabric

import (
	"slices"

	"odl/fabric/internal/wire"
)

// ReceiveQueue is a queue of receives that channels of one endpoint share.
type ReceiveQueue struct {
	endpoint *Endpoint
	queue    workQueue
	// starved holds the channels whose peers wait for a receive.
	starved []*Channel
	closed  bool
}

// NewReceiveQueue returns an empty queue.
func (e *Endpoint) NewReceiveQueue() *ReceiveQueue { return &ReceiveQueue{endpoint: e} }

// Receive adds to the queue, as Channel.Receive does.
func (q *ReceiveQueue) Receive(r *Receive) error {
	q.endpoint.mu.Lock()
	defer q.endpoint.mu.Unlock()
	return q.add(r)
}

// Receive adds to the channel's own receive queue. Only Buffer, Regions and Cookie count.
func (c *Channel) Receive(r *Receive) error {
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	if c.receives != &c.own {
		return ErrInvalid
	}
	err := c.own.add(r)
	if err == nil && c.Failed() {
		c.flush()
	}
	return err
}

func (q *ReceiveQueue) add(r *Receive) error {
	e := q.endpoint
	if len(r.Buffer) > MaxSegments {
		return ErrTooLong
	}
	if q.closed || e.closing {
		return ErrClosed
	}
	q.queue.push(e.workForReceive(&Receive{Buffer: r.Buffer, Regions: r.Regions, Cookie: r.Cookie}))
	if len(q.starved) > 0 {
		q.feed()
		e.posted(0)
	}
	return nil
}

// take returns the next receive, now the channel's, or nil.
func (q *ReceiveQueue) take(c *Channel) *work {
	w := q.queue.pop()
	if w != nil {
		w.channel = c
	}
	return w
}

// putBack returns a receive whose message did not come after all.
func (q *ReceiveQueue) putBack(w *work) {
	if q.closed {
		q.endpoint.works.release(w)
		return
	}
	w.task = task{role: posted, cookie: w.cookie}
	q.queue.prepend(workQueue{w, w})
	q.feed()
}

func (q *ReceiveQueue) await(c *Channel) {
	if !c.starved {
		c.starved, q.starved = true, append(q.starved, c)
	}
}

func (q *ReceiveQueue) feed() {
	for len(q.starved) > 0 {
		q.forget(q.starved[0])
	}
}

// forget has a starved channel's peer try again.
func (q *ReceiveQueue) forget(c *Channel) {
	if c.starved {
		c.starved, q.starved = false, slices.DeleteFunc(q.starved, func(other *Channel) bool { return other == c })
		c.sink.reply(wire.Reply{Resume: true})
	}
}

// Close drops the receives with no completion.
func (q *ReceiveQueue) Close() {
	q.endpoint.mu.Lock()
	defer q.endpoint.mu.Unlock()
	q.closed = true
	for w := q.queue.pop(); w != nil; w = q.queue.pop() {
		q.endpoint.works.release(w)
	}
}

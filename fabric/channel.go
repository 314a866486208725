package fabric

// A channel's peer buffers nothing. If it cannot take a request it refuses it and skips those
// behind it; we then go back, and send them again when it has a receive or after a pause.

import (
	"slices"
	"sync/atomic"
	"time"

	"odl/fabric/internal/link"
)

// Service is a kind of channel.
type Service uint8

const (
	// Reliable joins two channels, as a verbs RC queue pair. An operation completes once the peer
	// has carried it out, and an error at either end fails both.
	Reliable Service = iota
	// Unacknowledged is Reliable, except that what the peer refuses is dropped and counts as sent.
	Unacknowledged
	// Datagram sends to any Datagram channel. A message that finds no receive, or has the wrong
	// queue key, is dropped. Its sends to different peers may complete out of order.
	Datagram
)

// ChannelConfig describes a channel to open.
type ChannelConfig struct {
	Service Service
	// Handler gets the channel's completions, also for the receives that it takes from a shared queue.
	Handler Handler
	// Domain holds the memory that the peer may reach.
	Domain *Domain
	// Shared, if not nil, supplies the receives in place of the channel's own queue.
	Shared *ReceiveQueue
}

// Policy is what may change during a channel's life.
type Policy struct {
	// Access limits the peer, on top of each region's rights.
	Access Access
	// QueueKey is what a datagram must carry.
	QueueKey uint32
	// ReceiveWait is how long a send waits for the peer to post a receive before ErrNoReceive.
	// ReadyWait is how long it waits for the peer's channel before ErrNoChannel. Negative is for ever.
	ReceiveWait, ReadyWait time.Duration
}

// Channel is a queue pair. Its sends complete in the order posted, and so do its receives. The
// last word of a Write is placed last. Its queues have no limit: the front enforces its own.
type Channel struct {
	endpoint *Endpoint
	service  Service
	handler  Handler
	domain   *Domain
	policy   Policy
	receives *ReceiveQueue
	own      ReceiveQueue

	number, remote uint16
	peer           *Peer
	ready, closed  bool
	failed         atomic.Bool
	flow           flow
	sink           sink
	// starved says that the peer waits for us to post a receive.
	starved bool

	// waiting says that the flow is held until retryAt, or a Resume. The first work has been refused
	// since refusedAt, for the reason in its pending.
	waiting            bool
	refusedAt, retryAt time.Duration
	// doom, unless OK, is how the first work ends at retryAt: its peer has closed.
	doom Status
}

// OpenChannel opens a channel. It takes receives at once, and messages after Connect.
func (e *Endpoint) OpenChannel(config ChannelConfig) (*Channel, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return nil, ErrClosed
	}
	if config.Service > Datagram || config.Shared != nil && config.Shared.endpoint != e {
		return nil, ErrInvalid
	}
	if e.channels == nil {
		e.channels = make([]*Channel, MaxChannel+1)
	}
	// Numbers are handed out in turn, so that late frames do not meet a new channel.
	for range MaxChannel {
		if e.lastChannel = e.lastChannel%MaxChannel + 1; e.channels[e.lastChannel] != nil {
			continue
		}
		c := &Channel{
			endpoint: e, service: config.Service, handler: config.Handler, domain: config.Domain,
			receives: config.Shared, own: ReceiveQueue{endpoint: e}, number: e.lastChannel,
		}
		if c.receives == nil {
			c.receives = &c.own
		}
		c.flow.channel, c.sink.channel, e.channels[c.number] = c, c, c
		return c, nil
	}
	return nil, ErrExhausted
}

func (e *Endpoint) readyChannel(number uint16) *Channel {
	if int(number) < len(e.channels) {
		if c := e.channels[number]; c != nil && c.ready {
			return c
		}
	}
	return nil
}

// Number returns the channel's number on its endpoint, from 1 to MaxChannel.
func (c *Channel) Number() uint32 { return uint32(c.number) }

// SetPolicy replaces the policy.
func (c *Channel) SetPolicy(policy Policy) {
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	c.policy = policy
}

// Connect makes the channel ready, joined to a peer's channel. A Datagram channel passes nil and 0.
func (c *Channel) Connect(peer *Peer, remote uint32) error {
	e := c.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closing || c.closed:
		return ErrClosed
	case c.ready || c.Failed() || remote > MaxChannel || (peer == nil) != (c.service == Datagram),
		peer != nil && peer.endpoint != e:
		return ErrInvalid
	}
	c.ready, c.peer, c.remote = true, peer, uint16(remote)
	if peer != nil {
		// Replies to an earlier use of the number must not look like ours.
		e.rounds += 1 << 16
		c.flow.round, c.flow.restart = e.rounds, true
		c.sink.peer, c.sink.skipping = peer, true
		// A peer that is down matters only once there is something to send.
		_ = peer.reach()
		e.posted(0)
	}
	return nil
}

// Post starts an operation, as Endpoint.Post does. On a failed channel it completes as ErrFlushed.
func (c *Channel) Post(op *Op) error {
	e := c.endpoint
	length, status := op.check()
	if status == OK && c.service == Datagram {
		status = op.checkDatagram(e, length)
	}
	if status != OK {
		return status
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing || c.closed {
		return ErrClosed
	}
	if !c.ready && !c.Failed() {
		return ErrInvalid
	}
	w := e.workFor(op, c.peer, length)
	w.channel = c
	switch {
	case c.Failed():
		c.end(w, ErrFlushed)
	case c.service == Datagram:
		c.sendDatagram(w, op)
	default:
		if !w.usable() {
			w.status = ErrLocalAccess
		}
		if c.flow.queue.push(w); c.doom != OK {
			break
		}
		if status := c.peer.reach(); status != OK {
			c.peerDown(status, false)
		} else {
			c.peer.activate(&c.flow)
		}
	}
	e.posted(op.Flags)
	return nil
}

func (op *Op) checkDatagram(e *Endpoint, length uint64) Status {
	if op.Verb != Send || op.Peer == nil || op.Peer.endpoint != e || op.Channel > MaxChannel {
		return ErrInvalid
	}
	if length > MaxDatagram {
		return ErrTooLong
	}
	return OK
}

// sendDatagram queues a copy in the peer's main flow, where it may outlive the channel.
func (c *Channel) sendDatagram(w *work, op *Op) {
	e := c.endpoint
	if w.owned == nil {
		own := e.works.own(w, w.length)
		if !w.touch(func() { w.from.gather(own, 0) }) {
			w.status = ErrLocalAccess
			c.finish(w)
			return
		}
		w.from = append(w.from[:0], own)
	}
	w.regions, w.flags = w.regions[:0], w.flags&^(Fence|Delivered)
	w.peer, w.remoteChannel, w.number = op.Peer, uint16(op.Channel), uint32(c.number)
	if op.Channel == 0 {
		c.end(w, OK)
		return
	}
	op.Peer.enqueue(w)
}

// end reports an operation and lets go of it.
func (c *Channel) end(w *work, status Status) {
	w.status = status
	c.endpoint.reportSent(w)
	c.endpoint.works.release(w)
}

// finish ends the channel's oldest operation. An error fails the channel.
func (c *Channel) finish(w *work) {
	status := w.status
	if status != OK && status <= ErrNoChannel && c.service == Unacknowledged {
		status = OK
	}
	if status != OK {
		c.failed.Store(true)
	}
	if c.end(w, status); status != OK {
		c.flush()
	}
}

// failInTurn ends the first queued work, which has an error, once those before it are complete.
func (c *Channel) failInTurn(w *work) outcome {
	if c.flow.await.head != nil {
		return stalled
	}
	c.flow.queue.pop()
	c.finish(w)
	return sentOne
}

// refused decides what becomes of a request that the peer did not take. It is first in the queue.
func (c *Channel) refused(w *work, status Status) {
	const minPause, maxPause = 100 * time.Microsecond, 50 * time.Millisecond
	e := c.endpoint
	now, limit := e.readClock(), c.policy.ReadyWait
	if status == ErrNoReceive {
		limit = c.policy.ReceiveWait
	}
	if Status(w.pending) != status {
		w.pending, c.refusedAt = int32(status), now
	}
	giveUpAt := link.Never
	if limit >= 0 {
		giveUpAt = c.refusedAt + limit
	}
	if status != ErrNoReceive && status != ErrNoChannel || now >= giveUpAt {
		w.note(status)
		return
	}
	c.waiting, c.retryAt = true, giveUpAt
	if status == ErrNoChannel {
		c.retryAt = min(giveUpAt, now+min(max(now-c.refusedAt, minPause), maxPause))
	}
	if c.retryAt != link.Never {
		e.schedule(c.retryAt)
		if !slices.Contains(e.paused, c) {
			e.paused = append(e.paused, c)
		}
	}
}

func (c *Channel) pauseOver() bool {
	if c.waiting && c.retryAt > c.endpoint.now {
		c.endpoint.schedule(c.retryAt)
		return false
	}
	if c.doom != OK {
		c.failOldest(c.doom)
	}
	c.resume()
	return true
}

func (c *Channel) resume() {
	if c.waiting && c.doom == OK {
		c.waiting = false
		c.peer.activate(&c.flow)
	}
}

// peerDown fails the channel, unless it is idle and the peer only closed or never answered.
func (c *Channel) peerDown(status Status, wasEstablished bool) {
	c.flow.isReady, c.flow.restart, c.sink.owes = false, true, false
	e, busy, gentle := c.endpoint, c.flow.await.head != nil || c.flow.queue.head != nil, !wasEstablished || status == ErrPeerClosed
	switch {
	case c.doom != OK:
	case busy && gentle && c.policy.ReadyWait > 0:
		// A card learns this only when its retries run out. Programs such as ibv_srq_pingpong send
		// past their peer's end, and count on finishing before the error comes.
		c.sink.abandon()
		c.doom, c.waiting, c.retryAt = status, true, e.readClock()+c.policy.ReadyWait
		e.schedule(c.retryAt)
		if !slices.Contains(e.paused, c) {
			e.paused = append(e.paused, c)
		}
	case busy:
		c.failOldest(status)
	case c.ready && !gentle:
		c.failWithEvent(status)
	default:
		c.sink.abandon()
	}
}

func (c *Channel) failOldest(status Status) {
	w := c.flow.await.pop()
	if w == nil {
		w = c.flow.queue.pop()
	}
	w.note(status)
	c.failed.Store(true)
	c.end(w, w.status)
	c.flush()
}

func (c *Channel) failWithEvent(status Status) {
	c.failed.Store(true)
	c.endpoint.completion = Completion{Event: ChannelFailed, Status: status, Peer: c.peer}
	c.endpoint.report(c.handler)
	c.flush()
}

// Failed reports whether the channel has failed. A Handler may call it.
func (c *Channel) Failed() bool { return c.failed.Load() }

// flush stops the channel, and ends its operations with ErrFlushed.
func (c *Channel) flush() {
	e := c.endpoint
	c.ready, c.waiting, c.doom = false, false, OK
	if s := &c.sink; c.peer != nil {
		// The peer hears the outcome of all that it has sent, and does not wait for a receive.
		if s.settle(); s.work != nil {
			s.abandon()
			s.refuse(ErrNoChannel)
		}
		c.receives.forget(c)
	}
	if c.service == Datagram {
		c.flushDatagrams()
	}
	for _, q := range []*workQueue{&c.flow.await, &c.flow.queue} {
		for w := q.pop(); w != nil; w = q.pop() {
			c.end(w, ErrFlushed)
		}
	}
	for w := c.own.take(c); w != nil; w = c.own.take(c) {
		w.status = ErrFlushed
		e.finishReceive(w)
	}
}

func (c *Channel) flushDatagrams() {
	for _, p := range c.endpoint.connected {
		if w := p.sink.work; w != nil && w.channel == c {
			p.sink.abandon()
		}
		for w := p.main.queue.head; w != nil; w = w.next {
			if w.channel == c {
				w.status = ErrFlushed
				c.endpoint.reportSent(w)
				w.channel, w.status, w.flags = nil, OK, w.flags|Silent
			}
		}
	}
}

// Fail ends every operation, and every receive in the channel's own queue, with ErrFlushed.
func (c *Channel) Fail() {
	e := c.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	c.failed.Store(true)
	if !e.closing {
		c.flush()
		e.posted(0)
	}
}

// Reset drops every operation with no completion, and returns to the state after OpenChannel.
func (c *Channel) Reset() {
	c.endpoint.mu.Lock()
	defer c.endpoint.mu.Unlock()
	c.reset()
}

func (c *Channel) reset() {
	e := c.endpoint
	if e.closed {
		return
	}
	handler := c.handler
	c.handler = nil
	c.flush()
	if c.peer != nil {
		c.peer.deactivate(&c.flow)
		c.withdrawAnswers()
	}
	c.handler, c.peer = handler, nil
	c.failed.Store(false)
	e.posted(0)
}

// withdrawAnswers stops the reads that the channel is still serving from touching their memory.
func (c *Channel) withdrawAnswers() {
	ours := func(w *work) bool { return w.role == answering && w.remoteChannel == c.remote && c.remote != 0 }
	for w := c.peer.bulk.queue.head; w != nil; w = w.next {
		if ours(w) {
			w.regions = append(w.regions, nil)
		}
	}
	c.peer.detach(ours)
}

// Close resets the channel and frees its number. Its memory is not touched afterwards.
func (c *Channel) Close() {
	e := c.endpoint
	e.mu.Lock()
	defer e.mu.Unlock()
	if !c.closed {
		c.reset()
		c.closed, e.channels[c.number] = true, nil
	}
}

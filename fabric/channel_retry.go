package fabric

// A channel's peer buffers nothing. If it cannot take a request it refuses it and skips those
// behind it; we then go back, and send them again when it has a receive or after a pause.

import (
	"slices"
	"time"

	"odl/fabric/internal/link"
)

// refused decides what becomes of a request that the peer did not take. It is first in the queue.
func (c *Channel) refused(w *work, status Status) {
	const minPause, maxPause = 100 * time.Microsecond, 50 * time.Millisecond
	e := c.endpoint
	now, limit := e.readClock(), c.policy.ReadyWait
	if status == ErrNoReceive {
		limit = c.policy.ReceiveWait
	}
	if w.refusal != status {
		w.refusal, c.refusedAt = status, now
	}
	giveUpAt := link.Never
	if limit >= 0 {
		giveUpAt = c.refusedAt + limit
	}
	if status != ErrNoReceive && status != ErrNoChannel || now >= giveUpAt {
		w.note(status)
		return
	}
	retryAt := giveUpAt
	if status == ErrNoChannel {
		retryAt = min(giveUpAt, now+min(max(now-c.refusedAt, minPause), maxPause))
	}
	c.pause(retryAt)
}

// pause holds the flow until a time, which may be link.Never.
func (c *Channel) pause(until time.Duration) {
	c.waiting, c.retryAt = true, until
	if e := c.endpoint; until != link.Never {
		e.schedule(until)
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
		// The port's next owner must not be able to answer what was sent to this one.
		c.flow.rewind(nil)
		c.doom = status
		c.pause(e.readClock() + c.policy.ReadyWait)
	case busy:
		c.failOldest(status)
	case c.ready && !gentle:
		c.failWithEvent(status)
	default:
		c.sink.abandon()
	}
}

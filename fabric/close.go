package fabric

import (
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"odl/fabric/internal/link"
	"odl/fabric/internal/progress"
)

// Close delivers what was already sent, waiting up to ODL_TIMEOUT for peers that are alive, and
// drops the rest. No completion is reported, and no memory touched, after it returns.
func (e *Endpoint) Close() {
	if e.closeCalled.Swap(true) {
		return
	}
	defer func() {
		e.driver.Stop()
		retire(e)
		storeStats()
	}()
	var start time.Duration
	e.locked(func() {
		e.beginClose()
		start = e.clock.Read()
	})
	for pause := time.Duration(0); ; pause = min(2*pause+20*time.Microsecond, progress.Tick) {
		done, moved := e.continueClose(start)
		switch {
		case done:
			return
		case moved:
			pause = 0
		default:
			// Not time.Sleep, whose threads have a long timer slack.
			_ = unix.Nanosleep(&unix.Timespec{Nsec: int64(pause)}, nil)
		}
	}
}

func (e *Endpoint) beginClose() {
	e.closing, e.port.IsClosing = true, true
	for _, p := range e.connected {
		p.closeShortcut()
	}
	e.grants.leases.withdraw(func(*lease) bool { return true })
	// Two closing endpoints would otherwise wait for each other to receive.
	e.discardMessages(ErrPeerClosed)
	for _, qp := range e.qps.byNumber {
		if qp != nil {
			qp.responder.sendOwedReply()
		}
	}
}

func (e *Endpoint) continueClose(start time.Duration) (done, moved bool) {
	e.lock()
	defer e.unlock()
	if !e.closed && e.drain(start) {
		e.finishClose()
	}
	return e.closed, !e.closed && e.pass()
}

// drain says goodbye to each peer that has everything, and reports whether none is left to wait for.
func (e *Endpoint) drain(start time.Duration) bool {
	late, done := e.clock.Read()-start > e.port.Timeout, true
	for _, p := range e.connected {
		if !p.isDrained() || !p.conn.SayBye(process.exiting.Load()) {
			done = false
			if late {
				e.port.Log.Warn("closing before a peer has taken what was sent to it", zap.Stringer("peer", p.address))
			}
		}
	}
	return done || late
}

// isDrained reports whether everything has left that a closing endpoint still delivers.
func (p *Peer) isDrained() bool {
	return p.main.queue.IsEmpty() && p.parked == nil && p.heldRendezvous == 0 && !p.hasOutput() &&
		!p.awaitsOffer(&p.main) && p.main.leased.lease == nil && !p.hasLeasesOut()
}

func (e *Endpoint) finishClose() {
	e.grants.revokeAll(link.End)
	e.port.Close()
	e.cables.close()
	e.closed, e.connected, e.busy, e.budget.stalled = true, nil, nil, nil
}

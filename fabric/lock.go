package fabric

import (
	"go.uber.org/zap"

	"odl/fabric/internal/link"
)

func (e *Endpoint) lock() { e.driver.Lock() }

// unlock is deferred by whoever takes the endpoint's lock. A panic, whether ours or a Handler's,
// ends the endpoint and then goes on to the caller.
func (e *Endpoint) unlock() {
	if cause := recover(); cause != nil {
		e.breakDown(cause)
		e.driver.Unlock()
		panic(cause)
	}
	e.driver.Unlock()
}

// locked runs a step that is off the data path, unless the endpoint is closed.
func (e *Endpoint) locked(step func()) {
	e.lock()
	defer e.unlock()
	if !e.closed {
		step()
	}
}

// breakDown fails everything that the endpoint holds, and closes its port so that peers know.
// Its state may be anything, so each step is tried by itself.
func (e *Endpoint) breakDown(cause any) {
	if e.closed {
		return
	}
	e.port.Log.Error("internal error; the endpoint is closed", zap.Any("cause", cause), zap.Stack("stack"))
	try := func(step func()) {
		defer func() { _ = recover() }()
		step()
	}
	for _, p := range e.peers {
		p.closeShortcut()
		try(func() { p.conn.Fail(ErrInternal) })
	}
	for _, qp := range e.qps.byNumber {
		if qp != nil && !qp.Failed() {
			try(func() { qp.failWithEvent(ErrInternal) })
		}
	}
	try(func() { e.grants.revokeAll(link.End) })
	// These are left over: no peer or queue pair has accounted for them.
	for op := range e.operations.All() {
		op.status = ErrInternal
		try(func() { e.reportSent(op) })
	}
	for r := range e.receives.All() {
		r.status = ErrInternal
		try(func() {
			e.describeReceived(r)
			e.report(e.handlerOf(r.qp))
		})
	}
	try(e.port.CloseLinks)
	try(e.cables.close)
	e.closing, e.closed, e.connected, e.busy, e.budget.stalled = true, true, nil, nil, nil
	e.driver.WakeSleeper()
}

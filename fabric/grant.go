package fabric

// Over a cable, bulk need not pass through the port's rings. Each end shows its buffer to the module
// as a grant, and package fetch has the modules move the bytes from one to the other. Any step of that
// may fail, and the bytes then travel in frames as ever. docs/internals/grants.md has the design.
//
// This file keeps an endpoint's grants and transfers. They are used for long messages in pull.go, for
// requests in offer.go, and for one-sided operations with no request in lease.go and leased.go.

import (
	"slices"

	"go.uber.org/zap"

	"odl/fabric/internal/conn"
	"odl/fabric/internal/fetch"
	"odl/fabric/internal/link"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/slab"
	"odl/fabric/internal/wire"
)

// grantPolicy says when grants are used. The zero value never uses them.
type grantPolicy struct {
	// from is the least length that is worth pinning, and way the last to take.
	from uint64
	way  wire.Way
	// A lease covers whole windows of its region. All together hold up to leaseBudget bytes.
	leaseWindow, leaseBudget uint64
}

// grantTable is an endpoint's use of grants.
type grantTable struct {
	grantPolicy
	all       slab.Table[grant]
	transfers slab.Table[transfer]
	fetches   fetch.Table
	leases    leaseTable
}

// grant is memory that the module has been shown, for one peer.
type grant struct {
	id     uint64
	handle wire.Handle
	module link.Grants
	// guard lists the regions whose closing ends it.
	guard mr.Guard
	// isRevoked says that the module has forgotten it.
	isRevoked bool
	meter     conn.Meter
	counted   link.Usage
}

// isWorthPinning reports whether a buffer should travel by grants. One that is opaque has to.
func (p *Peer) isWorthPinning(guard mr.Guard, length uint64) bool {
	from := p.endpoint.grants.from
	return from != 0 && length > 0 && (length >= from || guard.IsOpaque()) && p.conn.Grants() != nil
}

// pin returns a grant of the start of a buffer, or nil if there can be none.
func (p *Peer) pin(memory mr.Segments, guard mr.Guard, length uint64, rights link.Rights) *grant {
	t, module, whole := &p.endpoint.grants, p.conn.Grants(), memory.Contiguous(0, length)
	if t.from == 0 || module == nil || length == 0 || length > link.MaxGrant || uint64(len(whole)) != length || !guard.IsOpen() {
		return nil
	}
	place := link.Range{Memory: whole}
	place.Dmabuf, place.Offset = guard.Locate(whole)
	handle, err := module.Grant(place, rights)
	if err != nil {
		p.explainUnpinned(place.Dmabuf != -1, length, err)
		return nil
	}
	g, id := t.all.Take()
	*g = grant{id: id, handle: handle, module: module, guard: append(g.guard[:0], guard...), meter: p.conn.Meter()}
	return g
}

func (p *Peer) explainUnpinned(isDmabuf bool, length uint64, err error) {
	level, text := zap.DebugLevel, "cannot pin a buffer, so it is copied"
	if isDmabuf {
		level, text = zap.ErrorLevel, "cannot attach a dma-buf to the controller"
	}
	if entry := p.endpoint.port.Log.Check(level, text); entry != nil {
		entry.Write(zap.Uint64("bytes", length), zap.Error(err))
	}
}

// revoke also brings the counters up to date.
func (g *grant) revoke(ending link.Ending) {
	if g.isRevoked {
		return
	}
	usage := g.module.Revoke(g.handle, ending)
	for way := range wire.Ways {
		g.meter.Add(way, usage.Sent[way]-g.counted.Sent[way], usage.Landed[way]-g.counted.Landed[way])
	}
	g.counted, g.isRevoked = usage, ending == link.End || ending == link.Settled
}

// unpin ends a grant, if there is one. It comes before the completion that gives the memory back.
// OK says that every fetch of it has been reported.
func (t *grantTable) unpin(holder **grant, status Status) {
	g := *holder
	if g == nil {
		return
	}
	if status == OK {
		g.revoke(link.Settled)
	} else {
		g.revoke(link.End)
	}
	t.all.Release(g.id)
	*holder = nil
}

// revokeRegion stops the module from touching a region. The transfers that use it are then refused.
func (e *Endpoint) revokeRegion(r *mr.Region) {
	t := &e.grants
	if t.all.Len() == 0 {
		return
	}
	t.leases.withdraw(func(l *lease) bool { return slices.Contains(l.grant.guard, r) })
	for g := range t.all.All() {
		if slices.Contains(g.guard, r) && !t.leases.holds(g) {
			g.revoke(link.End)
		}
	}
}

// revokeAll is link.Keep to bring the counters up to date, or link.End before the links close.
// Closing them would not do, since a forked child may hold their files.
func (t *grantTable) revokeAll(ending link.Ending) {
	for g := range t.all.All() {
		g.revoke(ending)
	}
}

// transfer is a fetch.Transfer, with the one thing that waits for it.
type transfer struct {
	fetch.Transfer
	id     uint64
	peer   *Peer
	waiter transferWaiter
	// grant is our end of it, unless that is the waiter's to keep.
	grant *grant
}

// transferWaiter is a receive, a response, a responder or an operation.
type transferWaiter interface {
	// transferEnded is called once nothing more can land, and our grant is gone.
	transferEnded(p *Peer, isWhole bool)
}

// fetcher conducts the transfers with one peer. It is a flow, and a fetch.Owner.
type fetcher struct {
	flow
	peer  *Peer
	queue *fetch.Queue
	// pulls has the messages that we fetch, and pushes what we were asked to send to a grant.
	pulls, pushes fetch.Stream
}

func (p *Peer) needFetcher() *fetcher {
	if p.fetcher == nil {
		e, f := p.endpoint, &fetcher{peer: p}
		f.source, f.queue = f, fetch.NewQueue(&p.conn, &e.clock, &e.grants.fetches, f, e.grants.way)
		p.fetcher = f
	}
	return p.fetcher
}

// startTransfer takes over g, which may be nil, and which becomes the end that job leaves out.
func (p *Peer) startTransfer(stream *fetch.Stream, job *fetch.Transfer, g *grant, waiter transferWaiter) *transfer {
	grants := &p.endpoint.grants
	t, id := grants.transfers.Take()
	*t = transfer{Transfer: *job, id: id, peer: p, waiter: waiter, grant: g}
	t.Owner, t.IsShort = t, uint64(t.Length) < grants.from
	switch {
	case g == nil:
	case t.ToPeer:
		t.Source.Handle = g.handle
	default:
		t.Sink.Handle = g.handle
	}
	t.NeedsDMA = t.NeedsDMA || g != nil && g.guard.IsOpaque()
	p.needFetcher().queue.Add(stream, &t.Transfer)
	return t
}

// cancel ends a transfer without a word to its waiter.
func (t *transfer) cancel() {
	t.peer.fetcher.queue.Cancel(&t.Transfer)
	t.release(ErrFlushed)
}

func (t *transfer) release(status Status) {
	grants := &t.peer.endpoint.grants
	grants.unpin(&t.grant, status)
	grants.transfers.Release(t.id)
}

func (f *fetcher) step(*Peer) (result outcome, more bool) {
	switch wasDue, sent := f.queue.Step(); {
	case sent:
		return sentOne, true
	case wasDue:
		return noRoom, true
	}
	return heldBack, false
}

func (f *fetcher) Wake() { f.peer.activate(&f.flow) }

func (f *fetcher) Ended(ended *fetch.Transfer) {
	t := ended.Owner.(*transfer)
	waiter, status := t.waiter, t.Status
	t.release(OK)
	if status == wire.FetchNoWay {
		f.peer.endpoint.port.Log.Error("a dma-buf that the processor cannot map needs a cable straight to the peer, "+
			"a direct ring, and a destination that starts a page", zap.Stringer("peer", f.peer.address))
	}
	waiter.transferEnded(f.peer, status == wire.FetchOK)
}

func (f *fetcher) GaveUp(way wire.Way) {
	name := [...]string{wire.DirectSend: "send", wire.DirectReceive: "receive"}[way]
	f.peer.endpoint.port.Log.Warn("direct "+name+" brings no bytes, so they are copied instead", zap.Stringer("peer", f.peer.address))
}

// dropTransfers is for a peer that is down. It leaves their waiters to be failed.
func (p *Peer) dropTransfers() {
	f := p.fetcher
	if f == nil {
		return
	}
	p.responder.cancelOffer()
	p.main.cancelLeased()
	for !f.pulls.IsEmpty() {
		f.pulls.Transfers()[0].Owner.(*transfer).cancel()
	}
	for !f.pushes.IsEmpty() {
		t := f.pushes.Transfers()[0].Owner.(*transfer)
		p.bulk.queue.Push(&t.waiter.(*response).node)
		t.cancel()
	}
	f.queue.Close()
}

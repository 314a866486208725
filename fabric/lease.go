package fabric

// The owner's side of leases. A lease is a lasting grant of part of a region, for one requester, whose
// writes and reads the module then serves with no thread of ours. leased.go has the requester's side.
//
// Pinning costs time and counts against RLIMIT_MEMLOCK, so only memory that is used again and again is
// leased. A withdrawn lease is held until it comes back: the requester may have missed the report of a
// write that has landed, and must not make that write a second time.

import (
	"slices"

	"odl/fabric/internal/link"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

const (
	// maxLeases bounds those of an endpoint, and so those that a peer holds of it.
	maxLeases = 64
	// A window is leased once its accesses weigh leaseWeight. A short one counts only if the progress
	// thread had to serve it: a program that polls does so as fast as the module would.
	leaseWeight, longWeight, shortWeight = 8, 4, 1
)

type lease struct {
	wire.Lease
	responder *responder
	peer      *Peer
	grant     *grant
}

// leaseTable holds an endpoint's leases, oldest first.
type leaseTable struct {
	all   []*lease
	bytes uint64
	// recent holds the windows that were last used, and next is the one to replace.
	recent [8]usedWindow
	next   int
}

type usedWindow struct {
	responder *responder
	region    *mr.Region
	address   uint64
	weight    int
}

// noteAccess is called for a write or a read that was allowed.
func (s *responder) noteAccess(request *wire.Request, region *mr.Region) {
	p := s.peer
	e, weight := p.endpoint, longWeight
	isShort := request.Length < e.grants.from
	switch {
	case isShort && !e.driver.IsInBackground(), e.grants.leaseBudget == 0, region == nil, request.Length == 0:
		return
	case p.conn.Grants() == nil, request.Flags&wire.HasData != 0, region.IsOpaque, region.Owner.(*Region).notify, e.closing:
		return
	case isShort:
		weight = shortWeight
	}
	address, length := region.Window(request.Address, request.Length, e.grants.leaseWindow)
	if e.grants.leases.weigh(usedWindow{s, region, address, 0}, weight) {
		s.offerLease(region, wire.Lease{Key: request.Key, Address: address, Length: length, ForShort: isShort})
	}
}

// weigh reports whether a window has been used enough, and then starts its count again.
func (t *leaseTable) weigh(window usedWindow, weight int) bool {
	at := slices.IndexFunc(t.recent[:], func(w usedWindow) bool {
		return w.responder == window.responder && w.region == window.region && w.address == window.address
	})
	if at < 0 {
		at, t.next = t.next, (t.next+1)%len(t.recent)
		t.recent[at] = window
	}
	w := &t.recent[at]
	w.weight += weight
	isEnough := w.weight >= leaseWeight
	if isEnough {
		w.weight = 0
	}
	return isEnough
}

func (s *responder) offerLease(region *mr.Region, offer wire.Lease) {
	p, access := s.peer, Access(region.Access)&(AllowRead|AllowWrite)
	grants, guard := &p.endpoint.grants, mr.Guard{region}
	if qp := s.qp; qp != nil {
		access, guard = access&qp.attr.Access, append(guard, qp.reads.lease)
		offer.DestQP, offer.SourceQP = qp.remote, qp.number
	}
	if grants.leases.has(s, &offer) || !grants.leases.makeRoom(offer.Length, grants.leaseBudget) {
		return
	}
	var rights link.Rights
	if access&AllowRead != 0 {
		rights |= link.Source
	}
	if access&AllowWrite != 0 {
		rights |= link.Sink
	}
	g := p.pin(region.AppendRange(nil, offer.Address, offer.Length), guard, offer.Length, rights)
	if g == nil {
		return
	}
	offer.Handle, offer.Access = g.handle, uint8(access)
	grants.leases.all = append(grants.leases.all, &lease{offer, s, p, g})
	grants.leases.bytes += offer.Length
	p.sendLease(&offer)
	if counter, ok := g.module.(link.Server); ok && offer.ForShort {
		p.endpoint.driver.WatchServed(counter.Served())
	}
}

func (p *Peer) sendLease(frame *wire.Lease) {
	if p.isEstablished() {
		frame.Put(p.addControl(wire.KindLease, wire.LeaseSize))
	}
}

// has reports whether a requester has a lease that is as good as an offer.
func (t *leaseTable) has(s *responder, offer *wire.Lease) bool {
	return slices.ContainsFunc(t.all, func(l *lease) bool {
		return l.responder == s && l.Step == wire.Offer && covers(&l.Lease, offer.Key, offer.Address, offer.Length) &&
			(l.ForShort || !offer.ForShort)
	})
}

func covers(l *wire.Lease, key, address, length uint64) bool {
	offset := address - l.Address
	return l.Key == key && offset <= l.Length && length <= l.Length-offset
}

// makeRoom reports whether there is room for another lease. If not, it withdraws the oldest.
func (t *leaseTable) makeRoom(length, budget uint64) bool {
	if len(t.all) < maxLeases && t.bytes+length <= budget {
		return true
	}
	isFirst := length <= budget
	t.withdraw(func(*lease) bool {
		chosen := isFirst
		isFirst = false
		return chosen
	})
	return false
}

func (t *leaseTable) withdraw(isChosen func(*lease) bool) {
	for _, l := range t.all {
		if l.Step == wire.Offer && isChosen(l) {
			l.grant.revoke(link.Hold)
			l.Step = wire.Withdraw
			l.peer.sendLease(&l.Lease)
		}
	}
}

// withdrawLeases is for a queue pair that has stopped, or whose rights have changed.
func (s *responder) withdrawLeases() {
	if s.peer != nil {
		s.peer.endpoint.grants.leases.withdraw(func(l *lease) bool { return l.responder == s })
	}
}

func (t *leaseTable) holds(g *grant) bool {
	return slices.ContainsFunc(t.all, func(l *lease) bool { return l.grant == g })
}

func (p *Peer) hasLeasesOut() bool {
	return slices.ContainsFunc(p.endpoint.grants.leases.all, func(l *lease) bool { return l.peer == p })
}

// endLeases ends the one that a peer has given back, or with 0 all of a peer that is down.
func (p *Peer) endLeases(handle wire.Handle) {
	grants := &p.endpoint.grants
	grants.leases.all = slices.DeleteFunc(grants.leases.all, func(l *lease) bool {
		isChosen := l.peer == p && (handle == 0 || l.Handle == handle)
		if isChosen {
			grants.leases.bytes -= l.Length
			grants.unpin(&l.grant, OK)
		}
		return isChosen
	})
}

func (p *Peer) onLease(body []byte) bool {
	var frame wire.Lease
	switch {
	case !frame.Parse(body) || frame.Handle == 0 || frame.Step > wire.GiveBack:
		return false
	case frame.Step == wire.GiveBack:
		p.endLeases(frame.Handle)
	case frame.Step == wire.Withdraw:
		p.giveUpLeases(func(l *heldLease) bool { return l.Handle == frame.Handle })
	default:
		return p.holdLease(&frame)
	}
	return true
}

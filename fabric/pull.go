package fabric

// Long messages and the results of long reads, by grants.
//
// An RTS names the sender's grant, and the receiver pulls from that. Its final CTS then asks for
// nothing, or for everything as Data if the pull has failed. The other way round, a CTS or a read names
// a sink, and its response is pushed there. One Data frame then says so, or Data frames bring the bytes.

import (
	"odl/fabric/internal/fetch"
	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

// offerMessage returns the grant that a message may be pulled from, or 0.
func (p *Peer) offerMessage(op *operation) wire.Handle {
	if op.grant == nil && p.isWorthPinning(op.loan.Guard, op.length) {
		op.grant = p.pin(op.from, op.loan.Guard, op.length, link.Source)
	}
	if op.grant == nil {
		return 0
	}
	return op.grant.handle
}

// pullByGrant reports false if the message has to be asked for as Data.
func (p *Peer) pullByGrant(r *receive, source uint64, from wire.Handle) bool {
	if from == 0 && !r.guard.IsOpaque() {
		return false
	}
	g := p.pin(r.into, r.guard, r.expected, link.Sink)
	switch {
	case g == nil:
		return false
	case from == 0:
		r.grant = g
		p.sendCTS(wire.CTS{Final: true, Source: source, Sink: r.id, Length: r.expected, Address: uint64(g.handle)})
	default:
		// As while a neighbour's memory is being read, nothing else may complete the receive.
		r.fetch = directFetch{source: source, end: r.expected}
		p.startTransfer(&p.needFetcher().pulls, &fetch.Transfer{Source: fetch.Place{Handle: from}, Length: uint32(r.expected)}, g, r)
	}
	return true
}

func (r *receive) transferEnded(p *Peer, isWhole bool) {
	if isWhole {
		r.fetch.offset, r.moved = r.expected, r.expected
	}
	p.endFetch(r)
}

// push starts to move a response into the peer's grant. It reports false if it cannot.
func (p *Peer) push(r *response, sink wire.Handle) bool {
	if sink == 0 {
		return false
	}
	g := p.pin(r.from, r.loan.Guard, r.length, link.Source)
	if g == nil {
		return false
	}
	// Only memory that the peer cannot touch makes it ask for so short a push.
	needsDMA := r.length < p.endpoint.grants.from
	job := fetch.Transfer{Sink: fetch.Place{Handle: sink}, Length: uint32(r.length), ToPeer: true, NeedsDMA: needsDMA}
	p.startTransfer(&p.needFetcher().pushes, &job, g, r)
	return true
}

func (r *response) transferEnded(p *Peer, isWhole bool) {
	r.isPushed = isWhole
	switch {
	case isWhole:
		p.respond(&p.results, r)
	case r.message != nil:
		p.respond(&p.bulk, r)
	default:
		p.respond(&p.reads, r)
	}
}

// isBeingPushed reports whether a long read may yet be fetched from memory.
func (p *Peer) isBeingPushed(memory []byte) bool {
	if p.fetcher != nil {
		for _, t := range p.fetcher.pushes.Transfers() {
			if r := t.Owner.(*transfer).waiter.(*response); r.isLongRead && r.from.Overlaps(memory) {
				return true
			}
		}
	}
	return false
}

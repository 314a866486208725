package fabric

// What a responder does for a peer's writes, reads and atomic operations.

import (
	"odl/fabric/internal/atomics"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

// inboundWrite is a peer's Write, until its last byte has landed.
type inboundWrite struct {
	into mr.Segments
	// region is nil in an empty write.
	region *mr.Region
	// receive, if not nil, is the one that the write uses up.
	receive  *receive
	flags    Flags
	sourceQP uint16
	data     uint64
}

func (s *responder) onWrite(request *wire.Request, payload []byte) bool {
	region, ok := s.authorize(request, AllowWrite)
	if !ok {
		return true
	}
	w := &s.write
	w.receive = nil
	if s.qp != nil && request.Flags&wire.HasData != 0 {
		w.receive = s.takeReceive()
		if w.receive == nil {
			return true
		}
	}
	w.region, w.flags, w.sourceQP, w.data = region, Flags(request.Flags)&(HasData|Solicited), request.SourceQP, request.Data
	w.into = w.into[:0]
	if region != nil {
		w.into = region.AppendRange(w.into, request.Address, request.Length)
	}
	s.arrival = arrival{write: w, length: request.Length}
	if region == nil {
		return s.land(payload)
	}
	s.noteAccess(request, region)
	return s.arrive(request, payload, w.into, mr.Guard{region})
}

func (s *responder) landWrite(payload []byte, offset uint64, isLast bool) {
	w := &s.write
	placed := w.region == nil || len(payload) == 0 && w.region.IsOpaque || mr.Guard{w.region}.Touch(func() {
		if isLast {
			w.into.ScatterTailLast(payload, offset)
		} else {
			w.into.Scatter(payload, offset)
		}
	})
	if !placed {
		s.abandon()
		s.reject(ErrAccess)
	} else if isLast {
		s.arrival = arrival{}
		s.succeed()
		s.reportWrite(offset + uint64(len(payload)))
	}
}

func (s *responder) reportWrite(length uint64) {
	e, w := s.peer.endpoint, &s.write
	switch {
	case w.receive != nil:
		e.completion = Completion{
			Event: RemoteWrite, Verb: Write, Flags: w.flags, SourceChannel: uint32(w.sourceQP), Peer: s.peer,
			Cookie: w.receive.cookie, Length: length, Data: w.data,
		}
		e.report(s.qp.handler)
		e.releaseReceive(w.receive)
	case s.qp == nil:
		s.peer.notify(w.region, &Completion{Event: RemoteWrite, Verb: Write, Flags: w.flags, Length: length, Data: w.data})
	}
}

// notify reports a peer's addressed access, if it carries data or the region, which may be nil, asks for that.
func (p *Peer) notify(region *mr.Region, access *Completion) {
	isWanted := access.Flags&HasData != 0
	if region != nil {
		owner := region.Owner.(*Region)
		isWanted, access.Cookie = isWanted || owner.notify, owner.cookie
	}
	if e := p.endpoint; isWanted {
		e.completion = *access
		e.completion.Peer = p
		e.report(e.handler)
	}
}

func (s *responder) onRead(request *wire.Request) {
	region, ok := s.authorize(request, AllowRead)
	if !ok {
		return
	}
	if request.Length == 0 {
		s.succeed()
		return
	}
	if s.refuseUnlessOffered(request, mr.Guard{region}) {
		return
	}
	s.noteAccess(request, region)
	p := s.peer
	r := p.endpoint.newResponse(request.Sink)
	r.from, r.length = region.AppendRange(r.from, request.Address, request.Length), request.Length
	r.loan.Guard, r.isLongRead = append(r.loan.Guard, region), request.Length > shortRead || request.Offer != 0
	switch {
	case !r.isLongRead:
		if !r.copyIn(&p.endpoint.pool) {
			p.releaseResponse(r)
			s.reject(ErrAccess)
			return
		}
		s.sendCopy(r, region, request, 0)
	case s.qp == nil:
		r.notify = region
		p.chargeResult(r, request)
		if !p.push(r, request.Offer) {
			p.respond(&p.reads, r)
		}
	default:
		r.loan.Guard = append(r.loan.Guard, s.qp.reads.lease)
		p.chargeResult(r, request)
		if !p.push(r, request.Offer) {
			s.qp.queueRead(r)
		}
	}
	s.succeed()
}

// sendCopy sends a result from the buffer that it owns. The memory that it came from is free at once.
func (s *responder) sendCopy(r *response, region *mr.Region, request *wire.Request, data uint64) {
	p := s.peer
	if s.qp == nil {
		p.notify(region, &Completion{Event: RemoteRead, Verb: Verb(request.Verb), Length: request.Length, Data: data})
	}
	p.chargeResult(r, request)
	p.respond(&p.results, r)
}

func (s *responder) atomicAccess(request *wire.Request) Access {
	switch {
	case s.qp != nil:
		return AllowAtomic
	case Operator(request.Operator) == Load:
		return AllowRead
	case request.Flags&wire.Fetch != 0:
		return AllowRead | AllowWrite
	default:
		return AllowWrite
	}
}

func (s *responder) onAtomic(request *wire.Request, operands []byte) bool {
	operator, datatype, length := Operator(request.Operator), Datatype(request.Datatype), request.Length
	if !operator.Supports(datatype) || length > MaxAtomicBytes || length%uint64(datatype.Size()) != 0 ||
		uint64(len(operands)) != length*uint64(operator.Operands()) {
		return false
	}
	if s.qp != nil && request.Address%uint64(datatype.Size()) != 0 {
		s.reject(ErrInvalid)
		return true
	}
	if region, ok := s.authorize(request, s.atomicAccess(request)); ok {
		s.applyAtomic(region, request, operands)
	}
	return true
}

func (s *responder) applyAtomic(region *mr.Region, request *wire.Request, operands []byte) {
	p, operator, length := s.peer, Operator(request.Operator), request.Length
	var target []byte
	if region != nil {
		target, _ = region.Slice(request.Address, length)
	}
	if request.Flags&wire.OnTrial != 0 && s.qp == nil && p.isBeingRead(target) {
		s.refuse(ErrAgain)
		return
	}
	r := p.endpoint.newResponse(request.Sink)
	old := r.own(&p.endpoint.pool, length)
	if len(target) != len(old) || region != nil && !combine(region, operator, Datatype(request.Datatype), target, operands, old) {
		p.releaseResponse(r)
		s.reject(ErrAccess)
		return
	}
	s.succeed()
	flags := Flags(request.Flags) & HasData
	if request.Flags&wire.Fetch != 0 {
		flags |= Fetched
	}
	if operator != Load && s.qp == nil {
		p.notify(region, &Completion{Event: RemoteWrite, Verb: Atomic, Flags: flags, Length: length, Data: request.Data})
	}
	if flags&Fetched != 0 && length > 0 {
		s.sendCopy(r, region, request, request.Data)
	} else {
		p.releaseResponse(r)
	}
}

// combine changes target, and stores what it held in old. It reports false if the memory is gone.
func combine(region *mr.Region, operator Operator, datatype Datatype, target, operands, old []byte) bool {
	if atomics.NeedsLock(datatype, target) {
		atomics.Lock.Lock()
		defer atomics.Lock.Unlock()
	}
	return mr.Guard{region}.Touch(func() { atomics.Apply(operator, datatype, target, operands, old) })
}

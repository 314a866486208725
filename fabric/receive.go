package fabric

import (
	"odl/fabric/internal/match"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/slab"
)

// receive is a Receive that the program has posted, until its completion.
type receive struct {
	// id is what frames call it.
	id   uint64
	node slab.Node[receive]
	// dataSink has its buffer, and guard the regions that hold that.
	dataSink
	guard        mr.Guard
	firstSegment [1][]byte
	// entry puts it in a match table.
	entry match.Entry[*receive]
	receiveFields
}

// receiveFields are those that start at zero with each use.
type receiveFields struct {
	// Until it has a message, its envelope has only the source that it names, and its own flags.
	envelope
	status Status
	// isMatched says that it has its message, and isPulling that a CTS has asked for the payload.
	isMatched, isPulling bool
	sourceQP             uint16
	qp                   *QueuePair
	cookie               Cookie
	multi                multiReceive
	fetch                directFetch
	// grant, unless nil, is where its message is being pushed.
	grant *grant
}

// multiReceive is the state of a Multi receive, which makes a child for each message.
type multiReceive struct {
	// parent is set in a child.
	parent *receive
	// children counts those that have not completed.
	children int32
	// isUsedUp says that the receive takes no further message.
	isUsedUp bool
	// used counts the bytes given to children. minFree must be left for another message.
	used, minFree uint64
}

func (r *Receive) check(e *Endpoint) Status {
	switch {
	case len(r.Buffer) > MaxSegments:
		return ErrTooLong
	case r.Peer != nil && r.Peer.endpoint != e, r.Flags&Multi != 0 && len(r.Buffer) != 1, r.MinFree < 0:
		return ErrInvalid
	case e.closing:
		return ErrClosed
	}
	return OK
}

func (e *Endpoint) takeReceive() *receive {
	r, id := e.receives.Take()
	if r.id == 0 {
		r.node.Record, r.entry.Value, r.into = r, r, r.firstSegment[:0]
	}
	r.id = id
	return r
}

// newReceive copies a checked Receive.
func (e *Endpoint) newReceive(from *Receive) *receive {
	r := e.takeReceive()
	r.peer, r.flags, r.cookie, r.multi.minFree = from.Peer, from.Flags&(Tagged|Multi|Silent), from.Cookie, uint64(from.MinFree)
	r.into, r.guard = r.into.Append(from.Buffer), appendGuard(r.guard, from.Regions)
	return r
}

func (e *Endpoint) releaseReceive(r *receive) {
	r.reset()
	r.guard = r.guard[:0]
	r.receiveFields = receiveFields{}
	e.receives.Release(r.id)
}

// accept gives the receive its message.
func (r *receive) accept(message *envelope) {
	r.isMatched, r.peer, r.flags = true, message.peer, r.flags|message.flags
	r.tag, r.data, r.length = message.tag, message.data, message.length
}

// carve returns what takes a message for a receive: the receive itself, or a child with the next part
// of a Multi buffer. isUsedUp says that the receive takes no further message.
func (e *Endpoint) carve(r *receive, length uint64) (target *receive, isUsedUp bool) {
	if r.flags&Multi == 0 {
		return r, true
	}
	m := &r.multi
	free := r.into[0][m.used:]
	size := min(length, uint64(len(free)))
	child := e.takeReceive()
	child.flags, child.cookie, child.multi.parent = r.flags, r.cookie, r
	child.into, child.guard = append(child.into, free[:size]), append(child.guard, r.guard...)
	m.used += size
	m.children++
	m.isUsedUp = uint64(len(free))-size < max(m.minFree, 1)
	return child, m.isUsedUp
}

// leaveParent is called as a receive completes. It returns the Multi receive that ends with it, or nil.
func (m *multiReceive) leaveParent() *receive {
	if m.parent == nil {
		return nil
	}
	parent := &m.parent.multi
	parent.children--
	if parent.children > 0 || !parent.isUsedUp {
		return nil
	}
	return m.parent
}

// abandonReceive ends a receive that is in no table, and will get no further message.
func (e *Endpoint) abandonReceive(r *receive, status Status) {
	r.status, r.multi.isUsedUp = status, true
	if r.multi.children == 0 {
		if r.flags&Multi != 0 {
			r.flags |= Released
		}
		r.tag = r.entry.Tag
		e.finishReceive(r)
	}
}

// Cancel ends the oldest unmatched receive that has this Cookie.Context with ErrCanceled.
func (e *Endpoint) Cancel(context uint64) bool {
	e.lock()
	defer e.unlock()
	for _, table := range e.posted.both() {
		if found := table.FindReceiveByName(context, contextOf); found != nil {
			table.RemoveReceive(found)
			e.abandonReceive(found.Value, ErrCanceled)
			return true
		}
	}
	return false
}

func contextOf(r *receive) uint64 { return r.cookie.Context }

// failReceives ends the unmatched receives that name a peer that is down.
func (p *Peer) failReceives(status Status) {
	for _, table := range p.endpoint.posted.both() {
		for r := range table.Receives() {
			if r.peer == p {
				table.RemoveReceive(&r.entry)
				p.endpoint.abandonReceive(r, status)
			}
		}
	}
}

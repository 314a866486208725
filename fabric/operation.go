package fabric

import (
	"odl/fabric/internal/conn"
	"odl/fabric/internal/match"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/slab"
	"odl/internal/pool"
)

// payload is the bytes that an operation or a response sends, and how far it has got.
type payload struct {
	from mr.Segments
	// loan has the regions that hold the memory.
	loan conn.Loan
	// owned is nil, or the pooled buffer that from points to.
	owned          []byte
	length, offset uint64
	// started says that the first frame is out.
	started bool
	// firstSegment is from's array in the usual case.
	firstSegment [1][]byte
}

// own gives the payload a buffer from the pool, for the caller to fill.
func (l *payload) own(buffers *pool.Buffers, size uint64) []byte {
	l.owned = buffers.Get(int(size))
	l.from, l.length = append(l.from[:0], l.owned), size
	return l.owned
}

// copyIn replaces the program's memory with a copy. It reports false if that memory is gone.
func (l *payload) copyIn(buffers *pool.Buffers) bool {
	if l.owned == nil {
		own := buffers.Get(int(l.length))
		if !l.loan.Guard.Touch(func() { l.from.Gather(own, 0) }) {
			buffers.Put(own)
			return false
		}
		l.from, l.owned = append(l.from[:0], own), own
	}
	l.loan.Guard = l.loan.Guard[:0]
	return true
}

// next copies the next part into room, and returns it there and, as far as it is in one piece, at
// its source. It reports false if the memory is gone.
func (l *payload) next(room []byte) (part, source []byte, ok bool) {
	part = room[:min(uint64(len(room)), l.length-l.offset)]
	if !l.loan.Guard.Touch(func() { l.from.Gather(part, l.offset) }) && (len(part) > 0 || !l.loan.Guard.IsOpen()) {
		return nil, nil, false
	}
	source = l.from.Contiguous(l.offset, uint64(len(part)))
	l.started, l.offset = true, l.offset+uint64(len(part))
	return part, source, true
}

// release frees the memory, and leaves the payload empty for its next use.
func (l *payload) release(p *Peer, buffers *pool.Buffers) {
	if p != nil {
		p.conn.Reclaim(&l.loan)
	}
	buffers.Put(l.owned)
	l.from, l.loan.Guard, l.owned = l.from[:0], l.loan.Guard[:0], nil
	l.length, l.offset, l.started = 0, 0, false
}

// operationState says where an operation is, and so which frames may name it.
type operationState uint8

const (
	// queued is in a send queue, or waits there for its Reply or acknowledgement.
	queued operationState = iota
	// parked is a send that waits for credit.
	parked
	// inRendezvous is a send whose RTS is out.
	inRendezvous
	// reading is a long addressed Read that has its Reply, and waits for its Data.
	reading
)

// operation is an Op that the program has posted, until its completion.
type operation struct {
	// id is what frames call it.
	id   uint64
	node slab.Node[operation]
	payload
	// result is where the Data frames of a Read or an Atomic land.
	result      dataSink
	firstResult [1][]byte
	// entry puts a parked send in a match table.
	entry match.Entry[*operation]
	operationFields
}

// operationFields are those that start at zero with each use.
type operationFields struct {
	state    operationState
	verb     Verb
	status   Status
	operator Operator
	datatype Datatype
	// replied says that a request's Reply is in, or a send's final CTS.
	replied bool
	// paid says that a send which was parked has been charged its credit.
	paid bool
	// isOffered says that a request names grant, and isLeased that there is no request.
	isOffered, isLeased bool
	offering            offering
	// refusal is why the peer last refused a request.
	refusal Status
	flags   Flags
	// destQP and sourceQP are 0 except in a datagram, which may outlive its queue pair.
	destQP, sourceQP uint16
	// number orders requests, or parked sends. ackedBy is the acknowledgement that ends a Delivered send.
	number, ackedBy uint32
	// responses counts the ranges of a rendezvous that are still being sent.
	responses int32
	// charge is what a held inject takes of the budget.
	charge uint32

	peer                    *Peer
	qp                      *QueuePair
	grant                   *grant
	cookie                  Cookie
	tag, data, key, address uint64
}

func (op *operation) isDatagram() bool { return op.destQP != 0 }

// isMessage reports whether the operation is an addressed Send. All others travel as requests.
func (op *operation) isMessage() bool { return op.verb == Send && op.qp == nil && !op.isDatagram() }

// span returns how many bytes of the peer's memory, or of a message, the operation covers.
func (op *operation) span() uint64 {
	switch {
	case op.verb == Read, op.verb == Atomic && op.operator == Load:
		return op.result.expected
	case op.verb == Atomic:
		return op.length / uint64(op.operator.Operands())
	}
	return op.length
}

// check returns the length of the operation's Buffer, or what is wrong with it.
func (op *Op) check() (uint64, Status) {
	length := mr.Segments(op.Buffer).Length()
	switch {
	case op.Verb > Atomic || op.Verb == Read && op.Flags&Inject != 0:
		return 0, ErrInvalid
	case len(op.Buffer) > MaxSegments || op.Flags&Inject != 0 && length > MaxInject:
		return 0, ErrTooLong
	case op.Verb == Atomic:
		return op.checkAtomic(length)
	}
	return length, OK
}

func (op *Op) checkAtomic(length uint64) (uint64, Status) {
	result, operands := mr.Segments(op.Result).Length(), op.Operator.Operands()
	if operands == 0 {
		length = result
	}
	switch {
	case !op.Operator.Supports(op.Datatype) || length%uint64(op.Datatype.Size()) != 0,
		result != 0 && result != length, operands == 2 && mr.Segments(op.Compare).Length() != length:
		return 0, ErrInvalid
	case length > MaxAtomicBytes || len(op.Result) > MaxSegments:
		return 0, ErrTooLong
	}
	return length, OK
}

// newOperation copies a checked Op.
func (e *Endpoint) newOperation(from *Op, p *Peer, length uint64) *operation {
	op, id := e.operations.Take()
	if op.id == 0 {
		op.node.Record, op.entry.Value = op, op
		op.from, op.result.into = op.firstSegment[:0], op.firstResult[:0]
	}
	op.id, op.peer, op.verb, op.flags, op.cookie = id, p, from.Verb, from.Flags, from.Cookie
	op.tag, op.data, op.key, op.address = from.Tag, from.Data, from.Key, from.Address
	op.loan.Guard = appendGuard(op.loan.Guard, from.Regions)
	switch {
	case from.Verb == Read:
		op.result.into, op.result.expected = op.result.into.Append(from.Buffer), length
	case from.Verb == Atomic:
		op.operator, op.datatype = from.Operator, from.Datatype
		op.result.into = op.result.into.Append(from.Result)
		op.result.expected = op.result.into.Length()
		operands := op.own(&e.pool, length*uint64(from.Operator.Operands()))
		mr.Segments(from.Buffer).Gather(operands[:min(length, op.length)], 0)
		mr.Segments(from.Compare).Gather(operands[min(length, op.length):], 0)
	case from.Flags&Inject != 0:
		mr.Segments(from.Buffer).Gather(op.own(&e.pool, length), 0)
	default:
		op.from, op.length = op.from.Append(from.Buffer), length
	}
	return op
}

func (e *Endpoint) releaseOperation(op *operation) {
	op.release(op.peer, &e.pool)
	op.result.reset()
	op.operationFields = operationFields{}
	e.operations.Release(op.id)
}

package fabric

import "odl/fabric/internal/atomics"

// Limits of an operation.
const (
	// MaxSegments is the most pieces that a buffer may have.
	MaxSegments = 32
	// MaxInject is the longest buffer that Inject copies. MPICH waits for the delivery of a longer
	// send, which from this size on costs little beside the payload.
	MaxInject = 8192
	// MaxEager is the longest message that may travel before it has a receive.
	MaxEager = eagerLimit
	// MaxAtomicBytes is the most memory that one atomic operation covers.
	MaxAtomicBytes = 1024
	// MaxDatagram is the longest message on a UD queue pair: a 4 KiB MTU and a routing header.
	MaxDatagram = 4096 + 40
	// MaxBacklog is how many addressed operations may wait for room on an endpoint's links before
	// Post answers ErrAgain for a peer that has some. Receives, and sends that wait for their receive
	// or for room at their receiver, have no limit.
	MaxBacklog = 16384
)

// Verb is what an operation does.
type Verb uint8

// The verbs. On a QueuePair, Send needs no tag.
const (
	Send   Verb = iota // deliver Buffer to a receive
	Write              // copy Buffer to the peer's memory
	Read               // copy the peer's memory to Buffer
	Atomic             // combine Buffer with the peer's memory
)

// Flags modify an operation, or describe a completion.
type Flags uint16

const (
	// Tagged selects the tagged queue. Untagged messages match by source alone.
	Tagged Flags = 1 << iota
	// HasData carries Data to the peer. A Write with it gives the peer a RemoteWrite completion,
	// and on a QueuePair uses up one of its receives.
	HasData
	// Solicited is passed on to the receiver's completion.
	Solicited
	// Inject copies Buffer, of at most MaxInject bytes, before Post returns. If the copy has to wait
	// and ODL_BUFFER_LIMIT leaves no room for it, Post answers ErrAgain.
	Inject
	// Silent leaves out the completion unless the operation fails.
	Silent
	// Delivered completes a Send once the peer has all of it, not once Buffer may be reused.
	// Write, Read and Atomic always complete after they took effect.
	Delivered
	// Matched completes a Send only after a receive has taken it.
	Matched
	// Fence holds this operation, and those behind it, until earlier ones to the peer are complete.
	Fence
	// More promises another Post or a Progress soon, so the doorbell may wait.
	More
	// Multi makes a receive take message after message, until fewer than MinFree bytes are left.
	// Its Buffer has one segment.
	Multi
	// Released marks the last completion of a Multi receive.
	Released
	// Fetched marks the RemoteWrite of an Atomic that also has a result, and so a RemoteRead.
	Fetched
	// Unhurried lets a Send or Write on an RC or UC queue pair succeed up to a millisecond late, or
	// with the next operation that is not Unhurried. The peer then sends fewer frames and wakes us less.
	Unhurried
	// MayDivert lets a receive into Opaque memory take a message that cannot land there, because its
	// sender could not pin it or the controller cannot reach ours. Completion.Buffer is then new memory
	// that holds it. The message must be Matched, or longer than MaxEager.
	MayDivert
)

// Datatype is the element type of an atomic operation.
type Datatype = atomics.Type

// The datatypes.
const (
	Int8       = atomics.Int8
	Uint8      = atomics.Uint8
	Int16      = atomics.Int16
	Uint16     = atomics.Uint16
	Int32      = atomics.Int32
	Uint32     = atomics.Uint32
	Int64      = atomics.Int64
	Uint64     = atomics.Uint64
	Float32    = atomics.Float32
	Float64    = atomics.Float64
	Complex64  = atomics.Complex64
	Complex128 = atomics.Complex128
)

// Operator is what an atomic operation does to each element. Operator.Supports says on which types.
type Operator = atomics.Operator

// The operators, with the meanings of libfabric's fi_atomic(3).
const (
	Min        = atomics.Min
	Max        = atomics.Max
	Sum        = atomics.Sum
	Product    = atomics.Product
	LogicalOr  = atomics.LogicalOr
	LogicalAnd = atomics.LogicalAnd
	BitOr      = atomics.BitOr
	BitAnd     = atomics.BitAnd
	LogicalXor = atomics.LogicalXor
	BitXor     = atomics.BitXor
	Load       = atomics.Load
	Store      = atomics.Store
	SwapEQ     = atomics.SwapEQ
	SwapNE     = atomics.SwapNE
	SwapLE     = atomics.SwapLE
	SwapLT     = atomics.SwapLT
	SwapGE     = atomics.SwapGE
	SwapGT     = atomics.SwapGT
	SwapMasked = atomics.SwapMasked
)

// Cookie comes back unchanged in an operation's completion.
type Cookie struct {
	Context, Extra uint64
}

// Op is an operation to transmit. Post copies the structure and its lists, so a caller may reuse
// them at once; the memory that they name stays in use until the completion.
type Op struct {
	Verb  Verb
	Flags Flags
	// Operator and Datatype describe an Atomic. Its operands, Buffer and Compare, are always copied.
	// Load has none, and takes its size from Result.
	Operator Operator
	Datatype Datatype
	// Channel is the destination of a datagram, and Key then is its queue key.
	Channel uint32
	// Peer is the destination, except on a connected QueuePair.
	Peer   *Peer
	Buffer [][]byte
	// Regions, if any, are those that hold Buffer and Result. If one is nil or gets closed, the
	// operation ends with ErrLocalAccess in its turn, and touches its memory no more. An addressed
	// message that is half sent then takes its connection with it.
	Regions []*Region
	Cookie  Cookie
	Tag     uint64
	Data    uint64
	// Key and Address name the peer's memory. They are not checked when the length is 0.
	Key, Address uint64
	// Compare is the second operand of the Swap operators. Result, if any, gets the old values.
	Compare, Result [][]byte
}

// Receive is a buffer that waits for a message. It is copied as an Op is.
type Receive struct {
	// Flags may hold Tagged, Multi, Silent and MayDivert.
	Flags Flags
	// Peer is the only source to accept, or nil for any. If that peer dies, the receive fails.
	Peer   *Peer
	Buffer [][]byte
	// Regions are as in Op.
	Regions []*Region
	Cookie  Cookie
	// A message matches if its tag equals Tag outside the bits of Ignore.
	Tag, Ignore uint64
	MinFree     int
}

// Event says what a Completion reports.
type Event uint8

const (
	// Sent ends an Op.
	Sent Event = iota
	// Received ends a Receive, or reports one message of a Multi receive.
	Received
	// RemoteWrite reports a peer's Write with HasData, or any Write or modifying Atomic to a region
	// with Notify. Cookie is the region's; on a QueuePair it is that of the receive that was used up.
	RemoteWrite
	// RemoteRead reports a peer's Read, or Atomic with a result, from a region with Notify.
	RemoteRead
	// BufferReleased ends a Multi receive whose last message was reported without Released.
	BufferReleased
	// QueuePairFailed reports that a peer's bad request, or its death, failed the QueuePair while no
	// operation was there to carry the error. Flushed completions follow.
	QueuePairFailed
	// PeerDown reports to the endpoint's handler that Peer closed (ErrPeerClosed) or was lost.
	PeerDown
)

// Completion reports the end of an operation, or an event. It is valid only during Complete.
type Completion struct {
	Event Event
	// Verb is that of the Op, whether ours or the peer's.
	Verb   Verb
	Status Status
	// Flags are those of the Op or Receive, with the message's HasData and Solicited, and Released.
	Flags Flags
	// SourceChannel is the sender's queue pair number.
	SourceChannel uint32
	Peer          *Peer
	Cookie        Cookie
	// Length counts the bytes moved. Overflow counts those that ErrTruncated cut off.
	Length, Overflow uint64
	// Buffer is where a received message begins: the first segment, or a part of a Multi buffer.
	Buffer    []byte
	Tag, Data uint64
}

// Handler takes completions. Complete runs with the endpoint locked, inside any call to it or on
// its progress thread. It must not block, nor call into the endpoint.
type Handler interface {
	Complete(*Completion)
}

// Package fetch moves bytes between a grant of ours and one of a peer's. The modules carry them, and
// repair nothing: this package cuts a transfer into fetches, repeats each until it has a report, and
// fetches again what the report shows to be missing. docs/internals/grants.md has the rules.
//
// The endpoint's lock guards everything here.
package fetch

import (
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

// lastWord is the part of a write that programs poll.
const lastWord = 8

// Place is where a transfer starts in a grant.
type Place struct {
	Handle wire.Handle
	Offset uint32
}

// Transfer is a range to move. It ends only when no fetch of it is open, so that nothing lands later.
type Transfer struct {
	Sink, Source Place
	Length       uint32
	// ToPeer says that the sink is the peer's.
	ToPeer bool
	// IsWrite orders it as a write: it overtakes no earlier transfer of its stream where they overlap,
	// and its last word lands after all else of both. If it fails, so do those behind it.
	IsWrite bool
	// IsShort says that it is not worth a direct receive, and should not wait for bulk.
	IsShort bool
	// NeedsDMA says that the processor cannot touch the memory at one end.
	NeedsDMA bool
	// Bytes, if not nil, is the source's memory, and Guard holds it. A write's end may be sent from there.
	Bytes []byte
	Guard mr.Guard

	// Owner is the caller's to use.
	Owner any
	// Status is the outcome.
	Status wire.FetchStatus

	stream *Stream
	// next is the first byte that no slot has had, and busy counts the slots that have some.
	next uint32
	busy int
}

// tailStart returns where the part begins that lands last, in order.
func (t *Transfer) tailStart() uint32 {
	switch {
	case !t.IsWrite:
		return t.Length
	case t.IsShort:
		return 0
	}
	return t.Length - lastWord
}

func (t *Transfer) isOver() bool {
	return t.busy == 0 && (t.next == t.Length || t.Status != wire.FetchOK)
}

// cut returns the length of the fetch that starts at an offset. A direct receive takes whole pages of
// the sink, so a part of one is fetched apart.
func (t *Transfer) cut(offset, end, limit uint32) uint32 {
	length := min(end-offset, limit)
	switch within := t.Sink.Handle.PageOffset(t.Sink.Offset + offset); {
	case t.IsShort && (t.IsWrite || within != 0):
		return length
	case within != 0:
		return min(length, wire.FrameSize-within)
	case length > wire.FrameSize:
		return length - length%wire.FrameSize
	}
	return length
}

// overlaps reports whether a range of the transfer shares a byte of the sink with one of another.
func (t *Transfer) overlaps(offset, end uint32, other *Transfer, otherOffset, otherEnd uint32) bool {
	return t.Sink.Offset+offset < other.Sink.Offset+otherEnd && other.Sink.Offset+otherOffset < t.Sink.Offset+end
}

// Stream holds transfers that start, and end, in order. Streams take turns. Its writes have one sink.
type Stream struct{ transfers []*Transfer }

// IsEmpty reports whether the stream has no transfer.
func (s *Stream) IsEmpty() bool { return len(s.transfers) == 0 }

// Transfers returns them, oldest first.
func (s *Stream) Transfers() []*Transfer { return s.transfers }

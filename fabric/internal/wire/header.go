// Package wire encodes the frames that docs/protocol.md specifies.
//
// A frame may lie in memory that its sender can still write, so each parser reads a field once,
// into a structure, and callers check and use only that copy.
package wire

import "encoding/binary"

var le = binary.LittleEndian

const (
	// Version is the protocol's. Addresses and greetings carry it.
	Version = 3
	// LinkVersion starts every frame. It covers only the part that links understand, and the module
	// drops a frame with any other.
	LinkVersion = 1
)

// Sizes of a frame and of its parts.
const (
	FrameSize = 4096
	// LinkSize is the part of the header that links understand: struct odl_tb5_frame.
	LinkSize   = 16
	HeaderSize = 32
	// MaxBodySize is the longest fixed body of a sequenced frame.
	MaxBodySize = RequestSize
)

// Kind is a frame's type, with flags in its high bits.
type Kind uint8

// The kinds. Those from KindEager on have a sequence number, and are delivered exactly once.
const (
	KindHello        Kind = 1
	KindWelcome      Kind = 2
	KindReset        Kind = 3
	KindAck          Kind = 4
	KindEager        Kind = 8
	KindRTS          Kind = 9
	KindCTS          Kind = 10
	KindData         Kind = 11
	KindContinuation Kind = 12
	KindRequest      Kind = 13
	KindReply        Kind = 14
	KindCredit       Kind = 15
	KindBye          Kind = 16
	KindRefund       Kind = 17
	KindRecall       Kind = 18
	KindReturn       Kind = 19
	KindHint         Kind = 20
	KindSeek         Kind = 21
	KindFound        Kind = 22
	KindWaiting      Kind = 23
	KindLease        Kind = 24
	// LastKind is the highest that an endpoint sends.
	LastKind = KindLease
	// KindPortGone comes from the module, and has only the link's part of the header.
	KindPortGone Kind = 0x80

	// AckNow asks for an acknowledgement without delay. On an Ack it makes the frame a probe.
	AckNow Kind = 0x20
	// Urgent marks work that must land even if the receiving program makes no call.
	Urgent Kind = 0x40
)

// Base returns the kind without its flags.
func (k Kind) Base() Kind { return k &^ (AckNow | Urgent) }

// IsUnordered reports whether frames of this kind say where they land, and so may pass others.
func (k Kind) IsUnordered() bool { return k.Base() == KindData }

// PayloadStart returns where the payload begins in the body of a frame that is part of an operation.
// For other frames it returns 0.
func (k Kind) PayloadStart() int { return int(payloadStart[k%AckNow]) }

var payloadStart = [AckNow]uint8{
	KindEager: EagerSize, KindContinuation: ContinuationSize, KindData: DataSize, KindRequest: RequestSize, KindReply: ReplySize,
}

// PortAddr is one end of a frame's way: a host's LID in the low half, and a port in the high half.
type PortAddr uint32

// The highest port and LID. Both count from 1.
const (
	MaxPort = 4095
	MaxLID  = 0xbfff
)

// NewPortAddr joins a LID and a port.
func NewPortAddr(lid, port uint16) PortAddr { return PortAddr(lid) | PortAddr(port)<<16 }

// LID returns the host's short id.
func (s PortAddr) LID() uint16 { return uint16(s) }

// Port returns the port.
func (s PortAddr) Port() uint16 { return uint16(s >> 16) }

// congestionMark is ODL_TB5_LENGTH_MARK.
const congestionMark = 0x8000

// Mark sets the congestion mark of a frame that has its header.
func Mark(frame []byte) { frame[3] |= congestionMark >> 8 }

// Header starts every frame.
type Header struct {
	Kind Kind
	// IsMarked says that the frame met a queue that was filling. Only a link sets it.
	IsMarked bool
	Length   uint16
	To, From PortAddr
	// Epoch is the number that the receiver chose for this connection.
	Epoch uint32
	Seq   uint32
	// Ack is the first sequence number missing. Bit i of Sack says that Ack+1+i has arrived.
	Ack, Sack uint32
}

// Put writes the header, all but the stamp, which is the link's.
func (h *Header) Put(frame []byte) {
	b := frame[:HeaderSize]
	h.PutLink(b)
	le.PutUint32(b[16:], h.Epoch)
	le.PutUint32(b[20:], h.Seq)
	le.PutUint32(b[24:], h.Ack)
	le.PutUint32(b[28:], h.Sack)
}

// PutLink writes only the part that links understand.
func (h *Header) PutLink(frame []byte) {
	b := frame[:LinkSize]
	le.PutUint32(b, LinkVersion|uint32(h.Kind)<<8|uint32(h.Length)<<16)
	le.PutUint32(b[4:], uint32(h.To))
	le.PutUint32(b[8:], uint32(h.From))
}

// Parse reads the header at the start of a slot, and returns the rest of the frame.
func (h *Header) Parse(slot []byte) (body []byte, ok bool) {
	if len(slot) < HeaderSize {
		return nil, false
	}
	first := le.Uint32(slot)
	h.Kind, h.Length, h.IsMarked = Kind(first>>8), uint16(first>>16)&^congestionMark, first>>16&congestionMark != 0
	h.To, h.From = PortAddr(le.Uint32(slot[4:])), PortAddr(le.Uint32(slot[8:]))
	h.Epoch, h.Seq = le.Uint32(slot[16:]), le.Uint32(slot[20:])
	h.Ack, h.Sack = le.Uint32(slot[24:]), le.Uint32(slot[28:])
	switch {
	case uint8(first) != LinkVersion:
		return nil, false
	case h.Kind == KindPortGone:
		return nil, true
	case h.Length < HeaderSize || int(h.Length) > min(len(slot), FrameSize):
		return nil, false
	case h.Kind == KindReport:
		return slot[LinkSize:h.Length], true
	}
	return slot[HeaderSize:h.Length], true
}

// KindOf returns the kind of a frame that this process wrote.
func KindOf(frame []byte) Kind { return Kind(frame[1]) }

package stream

const (
	streams = 256
	// maxMessage is the longest message.
	maxMessage = 1 << 30
	// window is how much unread data stops a sender. The last message may overshoot it.
	window = 8 << 20
	// overhead is what a message costs in the window beside its bytes.
	overhead = 1024
	// maxInline is the longest message that travels in its record, in one frame.
	maxInline = 4000
)

func cost(length int) int { return length + overhead }

type kind uint8

const (
	hello   kind = iota + 1
	opened       // the sender has opened stream
	closed       // the sender has closed stream
	message      // size bytes from source for stream: inline, or else in a body
	credit       // size of stream's window is free again
	forget       // the early messages for stream belong to another process
)

// A record is an untagged message, with these fields packed in its Data. A body is the tagged
// message that follows a record, and has the same word as its tag.
type record struct {
	kind           kind
	stream, source uint8
	size           uint32
}

func (r record) pack() uint64 {
	return uint64(r.kind)<<56 | uint64(r.stream)<<48 | uint64(r.source)<<40 | uint64(r.size)
}

func unpack(word uint64) record {
	return record{kind(word >> 56), uint8(word >> 48), uint8(word >> 40), uint32(word)}
}

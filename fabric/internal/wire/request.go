package wire

// Sizes of the bodies of one-sided and channel operations.
const (
	RequestSize = 56
	ReplySize   = 16
)

// Request begins a write, read or atomic operation, or a send on a channel.
type Request struct {
	Flags                    Flags
	Verb, Operator, Datatype uint8
	// Channel and Source are the destination's and the sender's channel, or both 0.
	Channel, Source uint16
	// Number counts the sender's requests. Round counts how often it has gone back after a refusal.
	Number, Round uint32
	// Sink is where the result goes.
	Sink                       uint64
	Key, Address, Length, Data uint64
}

// Put writes the body.
func (f *Request) Put(b []byte) {
	b[0], b[1], b[2], b[3] = uint8(f.Flags), f.Verb, f.Operator, f.Datatype
	le.PutUint16(b[4:], f.Channel)
	le.PutUint16(b[6:], f.Source)
	putWords(b[8:], uint64(f.Number)|uint64(f.Round)<<32, f.Sink, f.Key, f.Address, f.Length, f.Data)
}

// Parse reads the body and returns the payload.
func (f *Request) Parse(b []byte) ([]byte, bool) {
	if len(b) < RequestSize {
		return nil, false
	}
	*f = Request{
		Flags(b[0]), b[1], b[2], b[3], le.Uint16(b[4:]), le.Uint16(b[6:]), le.Uint32(b[8:]), le.Uint32(b[12:]),
		word(b, 2), word(b, 3), word(b, 4), word(b, 5), word(b, 6),
	}
	return b[RequestSize:], true
}

// Reply gives the outcome of request Number, and says that all before it succeeded.
type Reply struct {
	Status uint8
	// Resume carries no outcome: it says that a request refused for want of a receive may come again.
	Resume bool
	// Channel is the one that made the request, and Source the one that answers.
	Channel, Source uint16
	Number, Round   uint32
}

// Put writes the body.
func (f *Reply) Put(b []byte) {
	putWords(b, uint64(f.Status)|bit(f.Resume)<<8|uint64(f.Channel)<<32|uint64(f.Source)<<48,
		uint64(f.Number)|uint64(f.Round)<<32)
}

// Parse reads the body.
func (f *Reply) Parse(b []byte) bool {
	if len(b) != ReplySize {
		return false
	}
	*f = Reply{b[0], b[1] != 0, le.Uint16(b[4:]), le.Uint16(b[6:]), le.Uint32(b[8:]), le.Uint32(b[12:])}
	return true
}

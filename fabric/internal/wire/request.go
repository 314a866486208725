package wire

// Sizes of the bodies of one-sided and queue pair operations.
const (
	RequestSize = 56
	ReplySize   = 16
	// OfferSize is that of the handle that follows a Request whose verb has the bit offered.
	OfferSize = 8
	offered   = 0x80
)

// Request begins a write, read or atomic operation, or a send on a queue pair.
type Request struct {
	Flags                    Flags
	Verb, Operator, Datatype uint8
	// DestQP and Source are the destination's and the sender's queue pair, or both 0.
	DestQP, SourceQP uint16
	// Number counts the sender's requests. Round counts how often it has gone back after a refusal.
	Number, Round uint32
	// Sink is where the result goes.
	Sink                       uint64
	Key, Address, Length, Data uint64
	// Offer, unless 0, is the grant that has the payload, or that takes a read's result.
	Offer Handle
}

// Put writes the body.
func (f *Request) Put(b []byte) {
	b[0], b[1], b[2], b[3] = uint8(f.Flags), f.Verb, f.Operator, f.Datatype
	le.PutUint16(b[4:], f.DestQP)
	le.PutUint16(b[6:], f.SourceQP)
	putWords(b[8:], uint64(f.Number)|uint64(f.Round)<<32, f.Sink, f.Key, f.Address, f.Length, f.Data)
	if f.Offer != 0 {
		b[1] |= offered
		putWords(b[RequestSize:], uint64(f.Offer))
	}
}

// Parse reads the body and returns the payload.
func (f *Request) Parse(b []byte) ([]byte, bool) {
	if len(b) < RequestSize {
		return nil, false
	}
	*f = Request{
		Flags(b[0]), b[1], b[2], b[3], le.Uint16(b[4:]), le.Uint16(b[6:]), le.Uint32(b[8:]), le.Uint32(b[12:]),
		word(b, 2), word(b, 3), word(b, 4), word(b, 5), word(b, 6), 0,
	}
	if f.Verb&offered == 0 {
		return b[RequestSize:], true
	}
	if len(b) != RequestSize+OfferSize {
		return nil, false
	}
	f.Verb, f.Offer = f.Verb&^offered, Handle(word(b, 7))
	return nil, f.Offer != 0
}

// Reply gives the outcome of request Number, and says that all before it succeeded.
type Reply struct {
	Status uint8
	// A Reply with Resume or Ask carries no outcome. Resume lets a queue pair that waits for a receive
	// send again; with Once, only one message. Ask is that queue pair's request for the next Resume.
	Resume, Once, Ask bool
	// RNRTimer is the responder's pause between tries that find no receive, in InfiniBand's code.
	RNRTimer uint8
	// DestQP is the one that the Reply is for, and Source the one that sends it.
	DestQP, SourceQP uint16
	Number, Round    uint32
}

// Put writes the body.
func (f *Reply) Put(b []byte) {
	flags := bit(f.Resume) | bit(f.Once)<<1 | bit(f.Ask)<<2
	putWords(b, uint64(f.Status)|flags<<8|uint64(f.RNRTimer)<<16|uint64(f.DestQP)<<32|uint64(f.SourceQP)<<48,
		uint64(f.Number)|uint64(f.Round)<<32)
}

// Parse reads the body.
func (f *Reply) Parse(b []byte) bool {
	if len(b) != ReplySize {
		return false
	}
	*f = Reply{
		Status: b[0], Resume: b[1]&1 != 0, Once: b[1]&2 != 0, Ask: b[1]&4 != 0, RNRTimer: b[2],
		DestQP: le.Uint16(b[4:]), SourceQP: le.Uint16(b[6:]), Number: le.Uint32(b[8:]), Round: le.Uint32(b[12:]),
	}
	return true
}

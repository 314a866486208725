package wire

// A fetch and its report pass between a port and a module. They have only the link's part of the
// header, and then struct odl_tb5_fetch.
const (
	KindFetch  Kind = 0x86
	KindReport Kind = 0x87

	FetchSize = 48
	// FetchRoom is the most bytes that a fetch can carry in place of naming a source.
	FetchRoom = FrameSize - LinkSize - FetchSize
	// FetchSlots is how many fetches a grant serves at once, and MaxFetch the longest.
	FetchSlots = 8
	MaxFetch   = 64 * FrameSize
)

// Handle names a grant. It is never 0.
type Handle uint64

// PageOffset returns how far into a page of FrameSize bytes an offset in the grant lies.
func (h Handle) PageOffset(offset uint32) uint32 { return (uint32(h) + offset) % FrameSize }

// Way is how the modules move the bytes of a fetch.
type Way uint8

// The ways. Each has one copy less than the one before.
const (
	Placed Way = iota
	DirectSend
	DirectReceive
	Ways
)

// FetchStatus says why a fetch cannot go on.
type FetchStatus uint8

// The statuses. Lost frames leave it FetchOK.
const (
	FetchOK FetchStatus = iota
	FetchRefused
	FetchNoWay
)

// FetchBody has the module of the sink bring bytes from a source. A report has the same body.
type FetchBody struct {
	// Source is 0 if the bytes follow.
	Sink, Source Handle
	// Number rises with each new fetch, and gives its slot.
	Number                           uint64
	SinkOffset, SourceOffset, Length uint32
	// Way is the last one allowed, or in a report the one taken.
	Way Way

	// A report says how many of the first bytes have landed, and whether they met congestion.
	Position uint32
	Status   FetchStatus
	IsMarked bool
}

// Put writes the body.
func (f *FetchBody) Put(b []byte) {
	putWords(b, uint64(f.Sink), uint64(f.Source), f.Number, uint64(f.SinkOffset)|uint64(f.SourceOffset)<<32,
		uint64(f.Length)|uint64(f.Position)<<32, uint64(f.Way)|uint64(f.Status)<<8|bit(f.IsMarked)<<16)
}

// Parse reads the body and returns what follows it.
func (f *FetchBody) Parse(b []byte) ([]byte, bool) {
	if len(b) < FetchSize {
		return nil, false
	}
	*f = FetchBody{
		Sink: Handle(word(b, 0)), Source: Handle(word(b, 1)), Number: word(b, 2),
		SinkOffset: le.Uint32(b[24:]), SourceOffset: le.Uint32(b[28:]), Length: le.Uint32(b[32:]), Position: le.Uint32(b[36:]),
		Way: Way(b[40]), Status: FetchStatus(b[41]), IsMarked: b[42] != 0,
	}
	return b[FetchSize:], true
}

// LeaseSize is the size of a Lease's body.
const LeaseSize = 40

// LeaseStep is what a Lease frame says.
type LeaseStep uint8

// The owner offers a lease, and may withdraw it. The holder returns it once none of its fetches is open.
const (
	Offer LeaseStep = iota
	Withdraw
	GiveBack
)

// Lease lets a requester fetch to or from part of a region with no request.
type Lease struct {
	Step LeaseStep
	// Access has the rights, as in a region. ForShort says that short operations should use it too.
	Access   uint8
	ForShort bool
	// DestQP and SourceQP are as in a Reply.
	DestQP, SourceQP     uint16
	Handle               Handle
	Key, Address, Length uint64
}

// Put writes the body.
func (f *Lease) Put(b []byte) {
	putWords(b, uint64(f.Step)|uint64(f.Access)<<8|bit(f.ForShort)<<16|uint64(f.DestQP)<<32|uint64(f.SourceQP)<<48,
		uint64(f.Handle), f.Key, f.Address, f.Length)
}

// Parse reads the body.
func (f *Lease) Parse(b []byte) bool {
	if len(b) != LeaseSize {
		return false
	}
	*f = Lease{
		Step: LeaseStep(b[0]), Access: b[1], ForShort: b[2] != 0, DestQP: le.Uint16(b[4:]), SourceQP: le.Uint16(b[6:]),
		Handle: Handle(word(b, 1)), Key: word(b, 2), Address: word(b, 3), Length: word(b, 4),
	}
	return true
}

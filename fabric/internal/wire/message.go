package wire

// Sizes of the bodies that carry messages. Eager leaves room for 8 bytes in the first cache line;
// Data and More start their payload on the second.
const (
	EagerSize        = 24
	RTSSize          = 48
	CTSSize          = 48
	DataSize         = 32
	ContinuationSize = 32
)

// Flags describe an Eager, RTS or Request.
type Flags uint8

// The flags.
const (
	Tagged Flags = 1 << iota
	HasData
	Solicited
	// Fetch asks an atomic operation for the old values.
	Fetch
	// Restart marks a queue pair's first request, and its first after a refusal.
	Restart
	// Datagram marks a Request that gets no Reply.
	Datagram
	// OnTrial marks an atomic operation that has not waited for the long reads before it.
	OnTrial
	// Unhurried marks a Request whose Reply may wait, if it reports success.
	Unhurried
)

// Eager begins a message whose payload follows at once, in this frame and in Continuation frames.
type Eager struct {
	Flags     Flags
	Length    uint32
	Tag, Data uint64
}

// Put writes the body.
func (f *Eager) Put(b []byte) {
	_ = b[EagerSize-1]
	le.PutUint64(b, uint64(f.Flags)|uint64(f.Length)<<32)
	le.PutUint64(b[8:], f.Tag)
	le.PutUint64(b[16:], f.Data)
}

// Parse reads the body and returns the payload.
func (f *Eager) Parse(b []byte) ([]byte, bool) {
	if len(b) < EagerSize {
		return nil, false
	}
	f.Flags, f.Length, f.Tag, f.Data = Flags(b[0]), le.Uint32(b[4:]), le.Uint64(b[8:]), le.Uint64(b[16:])
	return b[EagerSize:], len(b)-EagerSize <= int(f.Length)
}

// RTS announces a message whose payload waits for a CTS.
type RTS struct {
	Flags             Flags
	Source            uint64
	Length, Tag, Data uint64
	// Address, if not 0, is where a process on the same host may read the payload. Over a cable
	// it is the Handle of a grant.
	Address uint64
}

// Put writes the body.
func (f *RTS) Put(b []byte) {
	putWords(b, uint64(f.Flags), f.Source, f.Length, f.Tag, f.Data, f.Address)
}

// Parse reads the body.
func (f *RTS) Parse(b []byte) bool {
	if len(b) != RTSSize {
		return false
	}
	*f = RTS{Flags(b[0]), word(b, 1), word(b, 2), word(b, 3), word(b, 4), word(b, 5)}
	return true
}

// CTS asks for a range of an announced message, to be sent as Data for Sink.
type CTS struct {
	// Final says that no further CTS follows. Status, if not 0, refuses the message.
	Final          bool
	Status         uint8
	Source, Sink   uint64
	Offset, Length uint64
	// Address, if not 0, is where a process on the same host may write the range, or a Handle likewise.
	Address uint64
}

// Put writes the body.
func (f *CTS) Put(b []byte) {
	putWords(b, bit(f.Final)|uint64(f.Status)<<8, f.Source, f.Sink, f.Offset, f.Length, f.Address)
}

// Parse reads the body.
func (f *CTS) Parse(b []byte) bool {
	if len(b) != CTSSize {
		return false
	}
	*f = CTS{b[0] != 0, b[1], word(b, 1), word(b, 2), word(b, 3), word(b, 4), word(b, 5)}
	return true
}

// Data carries part of a long message, or of the result of a read or an atomic operation.
// It says where it lands, so it is placed in whatever order it arrives.
type Data struct {
	// Status, if not 0, ends the transfer with an error.
	Status       uint8
	Sink, Offset uint64
	// Written counts bytes that the sender wrote straight into the sink, in place of a payload.
	Written uint64
}

// Put writes the body.
func (f *Data) Put(b []byte) {
	_ = b[DataSize-1]
	le.PutUint64(b, uint64(f.Status))
	le.PutUint64(b[8:], f.Sink)
	le.PutUint64(b[16:], f.Offset)
	le.PutUint64(b[24:], f.Written)
}

// Parse reads the body and returns the payload.
func (f *Data) Parse(b []byte) ([]byte, bool) {
	if len(b) < DataSize {
		return nil, false
	}
	f.Status, f.Sink, f.Offset, f.Written = b[0], word(b, 1), word(b, 2), word(b, 3)
	return b[DataSize:], true
}

// Continuation continues the Eager or Request that was begun on the same pair of queue pairs.
type Continuation struct {
	DestQP, SourceQP uint16
}

// Put writes the body.
func (f *Continuation) Put(b []byte) { putWords(b, uint64(f.DestQP)|uint64(f.SourceQP)<<16, 0, 0, 0) }

// Parse reads the body and returns the payload.
func (f *Continuation) Parse(b []byte) ([]byte, bool) {
	if len(b) < ContinuationSize {
		return nil, false
	}
	*f = Continuation{le.Uint16(b), le.Uint16(b[2:])}
	return b[ContinuationSize:], true
}

func word(b []byte, i int) uint64 { return le.Uint64(b[8*i:]) }

func putWords(b []byte, words ...uint64) {
	for i, w := range words {
		le.PutUint64(b[8*i:], w)
	}
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

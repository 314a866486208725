package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// reparse checks that what a parser accepts is written and read back as the same thing.
func reparse[T any](t *testing.T, input []byte, parse func(*T, []byte) bool, put func(*T, []byte)) {
	var first, second T
	if parse(&first, input) {
		again := make([]byte, len(input))
		put(&first, again)
		require.True(t, parse(&second, again))
		require.Equal(t, first, second)
	}
}

func bodyOnly[T any](parse func(*T, []byte) ([]byte, bool)) func(*T, []byte) bool {
	return func(frame *T, b []byte) bool {
		_, ok := parse(frame, b)
		return ok
	}
}

func FuzzParsers(f *testing.F) {
	for _, size := range []int{0, AckSize, ReplySize, EagerSize, HelloSize, CTSSize, RequestSize, LeaseSize, FetchSize + 9, AckSize + MaxWindow/8} {
		input := make([]byte, size)
		for i := range input {
			input[i] = byte(i + 1)
		}
		f.Add(input)
	}
	f.Add(append([]byte{LinkVersion, byte(KindEager), HeaderSize, 0}, make([]byte, 60)...))
	f.Add(append([]byte{LinkVersion, byte(KindEager), HeaderSize, 0x80}, make([]byte, 60)...))
	f.Add(append([]byte{9, 0, 1, ackHasMarks, 0, 0, 0, 0, 5}, make([]byte, bitmapSize+7)...))
	offer := make([]byte, RequestSize+OfferSize)
	(&Request{Offer: 5}).Put(offer)
	f.Add(offer)
	f.Fuzz(func(t *testing.T, input []byte) {
		reparse(t, input, bodyOnly((*Header).Parse), func(h *Header, b []byte) {
			h.Put(b)
			if h.IsMarked {
				Mark(b)
			}
		})
		reparse(t, input, (*Hello).Parse, (*Hello).Put)
		reparse(t, input, (*Ack).Parse, func(a *Ack, b []byte) { a.Put(b) })
		reparse(t, input, bodyOnly((*Eager).Parse), (*Eager).Put)
		reparse(t, input, (*RTS).Parse, (*RTS).Put)
		reparse(t, input, (*CTS).Parse, (*CTS).Put)
		reparse(t, input, bodyOnly((*Data).Parse), (*Data).Put)
		reparse(t, input, bodyOnly((*Continuation).Parse), (*Continuation).Put)
		reparse(t, input, bodyOnly((*Request).Parse), (*Request).Put)
		reparse(t, input, (*Reply).Parse, (*Reply).Put)
		reparse(t, input, (*Return).Parse, (*Return).Put)
		reparse(t, input, (*Seek).Parse, (*Seek).Put)
		reparse(t, input, (*Lease).Parse, (*Lease).Put)
		reparse(t, input, bodyOnly((*FetchBody).Parse), (*FetchBody).Put)
	})
}

func TestHeaderLayout(t *testing.T) {
	frame := make([]byte, HeaderSize)
	h := Header{Kind: KindData, Length: 0x1000, To: NewPortAddr(1, 2), From: NewPortAddr(3, 4), Epoch: 5, Seq: 6, Ack: 7, Sack: 8}
	h.Put(frame)
	require.Equal(t, []byte{1, 11, 0, 16, 1, 0, 2, 0, 3, 0, 4, 0, 0, 0, 0, 0, 5, 0, 0, 0, 6, 0, 0, 0, 7, 0, 0, 0, 8, 0, 0, 0}, frame)
	_, ok := h.Parse(frame)
	require.False(t, ok, "the frame is longer than its slot")
}

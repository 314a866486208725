package linktest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
)

const (
	// shifts is prime and above maxWindow, so a buffer never gets the same bytes twice in a row.
	shifts     = 251
	shiftBytes = 64
)

// payload is random bytes that both ends generate. Each message is a different stretch of them,
// so one that is stale, shifted or another flow's fails the check, yet sending needs no fill.
type payload struct {
	size   int
	random []byte
}

func newPayload(size, flow int) payload {
	p := payload{size, make([]byte, size+shifts*shiftBytes)}
	_, _ = rand.NewChaCha8([32]byte{byte(flow)}).Read(p.random) // it never fails
	return p
}

func (p payload) message(number uint64) []byte {
	return p.random[number%shifts*shiftBytes:][:p.size]
}

func (p payload) check(number uint64, got []byte) error {
	want := p.message(number)
	if bytes.Equal(got, want) {
		return nil
	}
	if len(got) != len(want) {
		return fmt.Errorf("%w: message %d has %d bytes, not %d", ErrCorrupt, number, len(got), len(want))
	}
	at := 0
	for got[at] == want[at] {
		at++
	}
	return fmt.Errorf("%w: byte %d of message %d is %#02x, not %#02x", ErrCorrupt, at, number, got[at], want[at])
}

package handshake

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

var sample = message{kind: request, service: stream, params: activeParams, data: []byte("hello")}

func TestMessageLayoutIsAsDocumented(t *testing.T) {
	require.Equal(t, ""+
		"odcm\x01\x01\x06\x01\x00\x00\x05"+
		"\xfe\x80\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"+
		"\x56\x34\x12\x00\x09\x00\x00\x00\x00\x00\x00\x00"+
		"\x11\x00\x05\x02\x03\x06\x07\x00\x00"+
		"hello", string(sample.encode()))
}

func TestBadMessagesAreRefused(t *testing.T) {
	for complaint, spoil := range map[string]func(*message){
		"kind 9":     func(m *message) { m.kind = 9 },
		"limit of 5": func(m *message) { m.data = make([]byte, 57) },
		"24 bits":    func(m *message) { m.params.QPN = 1 << 24 },
		"MTU":        func(m *message) { m.params.MTU = 0 },
		"retry":      func(m *message) { m.params.RNRRetryCount = 8 },
		"no reason":  func(m *message) { m.kind = reject },
	} {
		m := sample
		spoil(&m)
		_, err := readMessage(bytes.NewReader(m.encode()))
		require.ErrorIs(t, err, errProtocol)
		require.ErrorContains(t, err, complaint)
	}

	newer := sample.encode()
	newer[4]++
	_, err := readMessage(bytes.NewReader(newer))
	require.ErrorContains(t, err, "version 2")
}

func TestOnlyAnEmptyStreamIsEOF(t *testing.T) {
	whole := sample.encode()
	for n := range whole {
		_, err := readMessage(bytes.NewReader(whole[:n]))
		require.Error(t, err)
		require.Equal(t, n == 0, err == io.EOF, "%d bytes", n) //nolint:errorlint // wrapping it would be the bug
	}
}

// Whatever is accepted fits its padding, and encodes to the bytes that it came from.
func FuzzReadMessage(f *testing.F) {
	for kind := request; kind <= reject; kind++ {
		f.Add(message{kind: kind, service: datagram, reason: 1, params: activeParams}.encode())
	}
	f.Add(sample.encode())
	f.Add([]byte("GET / HTTP/1.1\r\nHost: localhost\r\nUser-Agent: a stranger\r\n\r\n"))
	f.Fuzz(func(t *testing.T, input []byte) {
		stream := bytes.NewReader(input)
		m, err := readMessage(stream)
		if err != nil {
			return
		}
		require.True(t, bytes.HasPrefix(m.paddedData(), m.data))
		taken, again := input[:len(input)-stream.Len()], m.encode()
		const datagramFlag = 8 // any value but 0 is true
		again[datagramFlag] = taken[datagramFlag]
		require.Equal(t, taken, again)
	})
}

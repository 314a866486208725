package handshake

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Params is what one side tells the other about its queue pair, in the sender's terms.
type Params struct {
	GID                [16]byte
	QPN, PSN, QKey     uint32
	LID                uint16
	MTU                uint8 // an ibv_mtu
	ResponderResources uint8
	InitiatorDepth     uint8
	RetryCount         uint8
	RNRRetryCount      uint8
	FlowControl        uint8
	SRQ                uint8
}

type messageKind uint8

const (
	request messageKind = iota + 1
	reply
	ready
	reject
)

// header starts every message, and private data follows it. See docs/internals/connections.md.
type header struct {
	Magic   [4]byte
	Version uint8
	Kind    messageKind
	Service Service
	Reason  uint8
	Length  uint8
	Params  Params
}

type message struct {
	kind    messageKind
	service Service
	reason  uint8
	params  Params
	data    []byte
}

const (
	version = 1

	max24Bits  = 1<<24 - 1
	maxRetries = 7
	minMTU     = 1 // IBV_MTU_256
	maxMTU     = 5 // IBV_MTU_4096
)

var (
	magic = [4]byte{'o', 'd', 'c', 'm'}

	errProtocol = errors.New("the peer does not follow odl's rdma_cm handshake")
)

// dataLimit is the private data that InfiniBand's own messages have room for. Keeping to it means
// that a program which works here also works on a network card.
func dataLimit(kind messageKind, service Service) int {
	switch {
	case kind == ready:
		return 0
	case service.Datagram && kind == request:
		return 180
	case service.Datagram:
		return 136
	case kind == request:
		return 56
	case kind == reply:
		return 196
	default:
		return 148
	}
}

func (m message) check() error {
	if m.kind < request || m.kind > reject {
		return fmt.Errorf("message kind %d is unknown", m.kind)
	}
	if limit := dataLimit(m.kind, m.service); len(m.data) > limit {
		return fmt.Errorf("%d bytes of private data are over the limit of %d", len(m.data), limit)
	}
	if m.kind == reject && m.reason == 0 {
		return errors.New("a rejection gives no reason")
	}
	if m.kind != request && m.kind != reply {
		return nil
	}
	switch p := m.params; {
	case p.QPN > max24Bits || p.PSN > max24Bits:
		return fmt.Errorf("queue pair %#x or sequence number %#x is over 24 bits", p.QPN, p.PSN)
	case p.MTU < minMTU || p.MTU > maxMTU:
		return fmt.Errorf("MTU code %d is unknown", p.MTU)
	case p.RetryCount > maxRetries || p.RNRRetryCount > maxRetries:
		return fmt.Errorf("a retry count is over %d", maxRetries)
	}
	return nil
}

func (m message) encode() []byte {
	h := header{magic, version, m.kind, m.service, m.reason, uint8(len(m.data)), m.params}
	b, _ := binary.Append(nil, binary.LittleEndian, h) // a header has a fixed size
	return append(b, m.data...)
}

// readMessage returns io.EOF if the peer closed the connection between messages.
func readMessage(r io.Reader) (message, error) {
	var h header
	if err := binary.Read(r, binary.LittleEndian, &h); err != nil {
		return message{}, err
	}
	if h.Magic != magic {
		return message{}, errProtocol
	}
	if h.Version != version {
		return message{}, fmt.Errorf("%w: it speaks version %d, not %d", errProtocol, h.Version, version)
	}
	m := message{h.Kind, h.Service, h.Reason, h.Params, make([]byte, h.Length)}
	if err := m.check(); err != nil {
		return message{}, fmt.Errorf("%w: %w", errProtocol, err)
	}
	if _, err := io.ReadFull(r, m.data); err != nil {
		return message{}, fmt.Errorf("%w: its private data ends early", errProtocol)
	}
	return m, nil
}

// paddedData is the private data as InfiniBand delivers it: filled with zeros up to the limit.
func (m message) paddedData() []byte {
	padded := make([]byte, dataLimit(m.kind, m.service))
	copy(padded, m.data)
	return padded
}

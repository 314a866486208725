package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"odl/fabric"
)

const (
	smallSize = 8
	largeSize = 1 << 20
	// bulkWindow is how many large messages are kept under way.
	bulkWindow = 8
)

// host is one process's end of the two connections.
type host struct {
	small, large flow
}

// flow is an endpoint with one peer and one size of message.
type flow struct {
	endpoint *fabric.Endpoint
	sending  fabric.Op
	incoming fabric.Receive
	started  int64
	// The progress thread may write these.
	completed atomic.Int64
	status    atomic.Uint32
}

// join opens pretend host n's endpoints, and swaps addresses with the other process.
func join(n int, from io.Reader, to io.Writer) (*host, error) {
	if err := errors.Join(os.Setenv("ODL_SIM_HOST", fmt.Sprint("host", n)), takeCore(n)); err != nil {
		return nil, err
	}
	h := &host{}
	h.small.sending.Flags = fabric.Inject | fabric.Silent
	if err := h.small.open(smallSize, from, to); err != nil {
		return nil, err
	}
	return h, h.large.open(largeSize, from, to)
}

// await polls until count small messages have arrived, and meanwhile keeps the bulk window full
// with start. It returns io.EOF once the other process has closed.
func (h *host) await(count int64, start func()) error {
	for {
		for *bulk && h.large.started-h.large.completed.Load() < bulkWindow && h.large.err() == nil {
			start()
		}
		h.small.endpoint.Progress()
		if h.small.completed.Load() >= count {
			return nil
		}
		h.large.endpoint.Progress()
		if err := errors.Join(h.small.err(), h.large.err()); err != nil {
			return err
		}
	}
}

func (h *host) close() {
	h.small.endpoint.Close()
	h.large.endpoint.Close()
	fabric.Shutdown()
}

func (f *flow) open(size int, from io.Reader, to io.Writer) (err error) {
	if f.endpoint, err = fabric.Open(fabric.Config{Handler: f}); err != nil {
		return err
	}
	address := f.endpoint.Address().Bytes()
	if _, err := to.Write(address[:]); err != nil {
		return err
	}
	if _, err := io.ReadFull(from, address[:]); err != nil {
		return fmt.Errorf("reading the other process's address: %w", err)
	}
	remote, err := fabric.ParseAddress(address[:])
	if err != nil {
		return err
	}
	peer, err := f.endpoint.Peer(remote)
	f.sending.Peer, f.sending.Buffer = peer, [][]byte{make([]byte, size)}
	f.incoming.Peer, f.incoming.Buffer = peer, [][]byte{make([]byte, size)}
	return err
}

func (f *flow) send()    { f.count(f.endpoint.Post(&f.sending)) }
func (f *flow) receive() { f.count(f.endpoint.Receive(&f.incoming)) }

func (f *flow) count(err error) {
	f.started++
	if err != nil {
		status := fabric.ErrInvalid
		errors.As(err, &status)
		f.status.CompareAndSwap(0, uint32(status))
	}
}

// Complete implements fabric.Handler.
func (f *flow) Complete(c *fabric.Completion) {
	if c.Status == fabric.OK {
		f.completed.Add(1)
	} else {
		f.status.CompareAndSwap(0, uint32(c.Status))
	}
}

func (f *flow) err() error {
	switch status := fabric.Status(f.status.Load()); status {
	case fabric.OK:
		return nil
	case fabric.ErrPeerClosed:
		return io.EOF
	default:
		return status
	}
}

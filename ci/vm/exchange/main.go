// Exchange is the smallest job that the test VM can run on the core: one process sends messages, the
// other echoes them, and the first checks every byte. It starts in a fraction of an MPI job's time.
//
//	exchange echo FILE   leaves its address in FILE, and echoes until the sender is done
//	exchange send FILE   prints "flowing" after its first round of sizes, and ends a round after SIGTERM
//
// The echo sleeps while it waits and the sender polls, so both kinds of blocked caller are covered.
// An operation that fails is printed, and the exit status is 1.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"

	"odl/fabric"
)

const longest = 256 << 10

// An empty message ends the job, so no size is 0.
var sizes = []int{1, 4000, 4097, 70000, longest}

type side struct {
	endpoint *fabric.Endpoint
	peer     *fabric.Peer
	sleeps   bool
	sent     chan fabric.Completion
	received chan fabric.Completion
}

// Complete never blocks, because at most one operation of each kind is outstanding.
func (s *side) Complete(c *fabric.Completion) {
	switch c.Event {
	case fabric.Sent:
		s.sent <- *c
	case fabric.Received:
		s.received <- *c
	}
}

func (s *side) await(what string, done chan fabric.Completion) (fabric.Completion, error) {
	if s.sleeps {
		s.endpoint.Idle()
	}
	for !s.sleeps && len(done) == 0 {
		s.endpoint.Progress()
	}
	c := <-done
	if c.Status != fabric.OK {
		return c, fmt.Errorf("%s failed: %w", what, c.Status)
	}
	return c, nil
}

func (s *side) send(message []byte) error {
	err := s.endpoint.Post(&fabric.Op{Verb: fabric.Send, Peer: s.peer, Buffer: [][]byte{message}})
	if err == nil {
		_, err = s.await("a send", s.sent)
	}
	return err
}

// receive takes the next message from the peer. The first sender becomes the peer.
func (s *side) receive(buffer []byte) ([]byte, error) {
	if err := s.endpoint.Receive(&fabric.Receive{Peer: s.peer, Buffer: [][]byte{buffer}}); err != nil {
		return nil, err
	}
	c, err := s.await("a receive", s.received)
	if err != nil {
		return nil, err
	}
	s.peer = c.Peer
	return buffer[:c.Length], nil
}

func (s *side) runEcho(file string) error {
	s.sleeps = true
	address := s.endpoint.Address().Bytes()
	if err := os.WriteFile(file, address[:], 0o600); err != nil {
		return err
	}
	buffer := make([]byte, longest)
	for {
		message, err := s.receive(buffer)
		if err != nil || len(message) == 0 {
			return err
		}
		if err := s.send(message); err != nil {
			return err
		}
	}
}

func (s *side) dial(file string) error {
	encoded, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	address, err := fabric.ParseAddress(encoded)
	if err == nil {
		s.peer, err = s.endpoint.Peer(address)
	}
	return err
}

// round sends each size from a new place in the noise, so that stale or misplaced bytes show.
func (s *side) round(noise, buffer []byte) error {
	for _, size := range sizes {
		message := noise[rand.IntN(len(noise)-size):][:size]
		if err := s.send(message); err != nil {
			return err
		}
		echo, err := s.receive(buffer)
		if err != nil {
			return err
		}
		if !bytes.Equal(echo, message) {
			return fmt.Errorf("a message of %d bytes came back changed", size)
		}
	}
	return nil
}

func (s *side) runSender(file string) error {
	asked, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if err := s.dial(file); err != nil {
		return err
	}
	noise, buffer := make([]byte, 2*longest), make([]byte, longest)
	for i := range noise {
		noise[i] = byte(uint32(i*i) * 2654435761 >> 24)
	}
	for first, last := true, false; !last; first = false {
		last = asked.Err() != nil
		if err := s.round(noise, buffer); err != nil {
			return err
		}
		if first {
			fmt.Println("flowing")
		}
	}
	return s.send(nil)
}

func run(args []string) error {
	s := &side{sent: make(chan fabric.Completion, 1), received: make(chan fabric.Completion, 1)}
	roles := map[string]func(string) error{"echo": s.runEcho, "send": s.runSender}
	if len(args) != 2 || roles[args[0]] == nil {
		return errors.New("usage: exchange echo|send FILE")
	}
	var err error
	if s.endpoint, err = fabric.Open(fabric.Config{Handler: s}); err != nil {
		return err
	}
	defer fabric.Shutdown()
	return roles[args[0]](args[1])
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "exchange:", err)
		os.Exit(1)
	}
}

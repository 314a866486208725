package linktest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"time"

	"odl/fabric"
	"odl/internal/device"
)

const (
	tagData = iota + 1
	tagNote
)

const (
	// maxNote holds a request for the largest trial.
	maxNote = 16 << 10
	// maxWindow is the most messages that a flow keeps in flight.
	maxWindow = 64
	// patience is how long the other end may do nothing. It frees the server from a stopped client.
	patience = 30 * time.Second
)

var errSilent = fmt.Errorf("nothing came from the other end for %v", patience)

// conn is an endpoint that one goroutine uses. It carries payload, and notes in JSON.
type conn struct {
	endpoint *fabric.Endpoint
	peer     *fabric.Peer // nil accepts notes from anyone
	// done has room for every operation that can be outstanding, so Complete never blocks.
	done      chan fabric.Completion
	note      []byte
	listening bool

	// The operations live here so that posting one allocates nothing.
	segment [1][]byte
	op      fabric.Op
	receive fabric.Receive
}

func open(config fabric.Config) (*conn, error) {
	c := &conn{done: make(chan fabric.Completion, 4*maxWindow), note: make([]byte, maxNote)}
	config.Handler = c
	var err error
	c.endpoint, err = fabric.Open(config)
	return c, err
}

// Complete implements fabric.Handler. A peer's death needs no event: it fails the posted receives.
func (c *conn) Complete(done *fabric.Completion) {
	if done.Event == fabric.Sent || done.Event == fabric.Received {
		select {
		case c.done <- *done:
		default: // only failed answers to departed clients can pile up so far
		}
	}
}

func (c *conn) send(peer *fabric.Peer, tag uint64, flags fabric.Flags, message []byte) error {
	c.segment[0] = message
	c.op = fabric.Op{
		Flags: fabric.Tagged | flags, Peer: peer, Tag: tag, Buffer: c.segment[:],
		Cookie: fabric.Cookie{Context: tag},
	}
	return c.endpoint.Post(&c.op)
}

func (c *conn) expect(tag, number uint64, buffer []byte) error {
	c.segment[0] = buffer
	c.receive = fabric.Receive{
		Flags: fabric.Tagged, Peer: c.peer, Tag: tag, Buffer: c.segment[:],
		Cookie: fabric.Cookie{Context: tag, Extra: number},
	}
	return c.endpoint.Receive(&c.receive)
}

// tell sends a note. Only a failure completes.
func (c *conn) tell(peer *fabric.Peer, n note) error {
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return c.send(peer, tagNote, fabric.Silent, text)
}

// listen keeps one receive posted for a note.
func (c *conn) listen() error {
	if c.listening {
		return nil
	}
	c.listening = true
	return c.expect(tagNote, 0, c.note)
}

func isNote(done *fabric.Completion) bool {
	return done.Event == fabric.Received && done.Cookie.Context == tagNote
}

// read decodes the note that a completion reports. A note that tells of a failure is an error.
func (c *conn) read(done *fabric.Completion) (note, error) {
	var n note
	if err := json.Unmarshal(c.note[:done.Length], &n); err != nil {
		return n, fmt.Errorf("the other end is not an odl server or client: %w", err)
	}
	switch {
	case n.Corrupt:
		return n, fmt.Errorf("the other end found that %w", ErrCorrupt)
	case n.Failure != "":
		return n, errors.New("the other end says: " + device.Printable(n.Failure))
	}
	return n, nil
}

func (c *conn) outcome(done *fabric.Completion) error {
	if isNote(done) {
		c.listening = false
	}
	if done.Status != fabric.OK {
		return done.Status
	}
	return nil
}

// poll spins until the next completion, as a program that cares about latency does.
func (c *conn) poll(ctx context.Context, done *fabric.Completion) error {
	if err := c.listen(); err != nil {
		return err
	}
	var since time.Time
	for spins := 1; ; spins++ {
		select {
		case *done = <-c.done:
			return c.outcome(done)
		default:
		}
		if c.endpoint.Progress() || spins%64 != 0 {
			continue
		}
		runtime.Gosched() // there may be more flows than cores
		since = cmp.Or(since, time.Now())
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if time.Since(since) > patience {
			return errSilent
		}
	}
}

// sleep waits for the next completion without using a core.
func (c *conn) sleep(ctx context.Context, done *fabric.Completion) error {
	if err := c.listen(); err != nil {
		return err
	}
	c.endpoint.Idle()
	select {
	case *done = <-c.done:
		return c.outcome(done)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

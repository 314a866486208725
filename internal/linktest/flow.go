package linktest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"odl/fabric"
)

// windowBytes keeps a link busy with large messages while their buffers still fit in a cache.
const windowBytes = 4 << 20

var errOutOfTurn = errors.New("the other end spoke out of turn")

// end is one side of a flow. Messages are numbered from 0 in each direction, across batches.
type end struct {
	*conn
	flow
	payload payload
	window  int
	done    fabric.Completion

	sent, posted uint64 // the numbers of the next message to send, and to post a receive for
}

// newEnd readies a connected conn. The end that starts a flow's batches is its leader.
func newEnd(c *conn, f flow, index int, leader bool) (*end, error) {
	e := &end{conn: c, flow: f, payload: newPayload(f.size, index), window: 2}
	if !f.pings {
		e.window = min(max(windowBytes/f.size, 2), maxWindow)
		if leader {
			return e, nil
		}
	}
	for range e.window {
		if err := e.post(make([]byte, f.size)); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// post offers a buffer for the next message. Messages match in order, though they may finish out of it.
func (e *end) post(buffer []byte) error {
	e.posted++
	return e.expect(tagData, e.posted-1, buffer)
}

func (e *end) sendNext(flags fabric.Flags) error {
	e.sent++
	return e.send(e.peer, tagData, flags, e.payload.message(e.sent-1))
}

// accept checks the message that has just arrived, and offers its buffer again.
func (e *end) accept() error {
	if err := e.payload.check(e.done.Cookie.Extra, e.done.Buffer[:e.done.Length]); err != nil {
		return err
	}
	return e.post(e.done.Buffer[:e.size])
}

// await polls for payload or, with fabric.Sent, for the end of a send.
func (e *end) await(ctx context.Context, event fabric.Event) error {
	if err := e.poll(ctx, &e.done); err != nil {
		return err
	}
	if isNote(&e.done) {
		if _, err := e.read(&e.done); err != nil {
			return err
		}
	} else if e.done.Event == event {
		return nil
	}
	return errOutOfTurn
}

func (e *end) hear(ctx context.Context) (tally, error) {
	if err := e.poll(ctx, &e.done); err != nil {
		return tally{}, err
	}
	if !isNote(&e.done) {
		return tally{}, errOutOfTurn
	}
	n, err := e.read(&e.done)
	return n.Tally, err
}

func (e *end) ask(ctx context.Context, t tally) (tally, error) {
	if err := e.tell(e.peer, note{Tally: t}); err != nil {
		return tally{}, err
	}
	return e.hear(ctx)
}

// lead runs a batch for as long as more, given the messages sent so far, says so. It returns
// what the other end received.
func (e *end) lead(ctx context.Context, more func(sent int) bool, interval time.Duration) (tally, error) {
	if _, err := e.ask(ctx, tally{}); err != nil {
		return tally{}, err
	}
	var own tally
	var err error
	first := e.sent
	going := func() bool { return ctx.Err() == nil && more(int(e.sent-first)) }
	if e.pings {
		own.RoundTrip, err = e.ping(ctx, going, interval)
	} else {
		err = e.stream(ctx, going)
	}
	if err != nil {
		return tally{}, err
	}
	if ctx.Err() != nil {
		return tally{}, context.Cause(ctx)
	}
	own.Messages = e.sent - first
	theirs, err := e.ask(ctx, own)
	if err == nil && theirs.Messages != own.Messages {
		err = fmt.Errorf("%w: %d messages were sent and %d received", ErrCorrupt, own.Messages, theirs.Messages)
	}
	return theirs, err
}

func (e *end) stream(ctx context.Context, going func() bool) error {
	inFlight := 0
	for {
		var err error
		switch {
		case inFlight < e.window && going():
			inFlight++
			err = e.sendNext(0)
		case inFlight > 0:
			inFlight--
			err = e.await(ctx, fabric.Sent)
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// ping times round trips, starting one every interval if that is not 0. The check is not timed.
func (e *end) ping(ctx context.Context, going func() bool, interval time.Duration) (*RoundTrip, error) {
	times := newTimes()
	for going() {
		start := time.Now()
		if err := e.sendNext(fabric.Silent); err != nil {
			return nil, err
		}
		if err := e.await(ctx, fabric.Received); err != nil {
			return nil, err
		}
		if err := errors.Join(times.add(time.Since(start)), e.accept()); err != nil {
			return nil, err
		}
		for time.Since(start) < interval {
			e.endpoint.Progress()
		}
	}
	return times.summary(), nil
}

// follow takes a batch, and answers each ping. Its clock starts before the leader may send, and
// stops when the last message has been checked.
func (e *end) follow(ctx context.Context) (tally, error) {
	if _, err := e.hear(ctx); err != nil {
		return tally{}, err
	}
	var own tally
	var theirs *tally
	start := time.Now()
	err := e.tell(e.peer, note{})
	for err == nil && (theirs == nil || own.Messages < theirs.Messages) {
		if err = e.poll(ctx, &e.done); err != nil {
			break
		}
		if isNote(&e.done) {
			var n note
			n, err = e.read(&e.done)
			theirs = &n.Tally
			continue
		}
		if e.pings {
			err = e.sendNext(fabric.Silent)
		}
		err = errors.Join(err, e.accept(), context.Cause(ctx))
		own.Messages++
		own.Bytes += e.done.Length
	}
	if err != nil {
		return tally{}, err
	}
	own.Elapsed, own.RoundTrip = time.Since(start), theirs.RoundTrip
	return own, e.tell(e.peer, note{Tally: own})
}

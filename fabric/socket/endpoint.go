// Package socket adds connections to a fabric endpoint: listen, dial and an orderly close.
//
// A connection carries two kinds of message.
//
//   - Tagged messages (Conn.Post, Conn.Receive) are the core's own, in a tag space that belongs to the
//     connection. Each waits for a receive, and costs no more than it does without this package.
//   - Buffered messages (Conn.Send) need no receive. The other end takes them into memory at once,
//     as a socket does, and a window pushes back on the sender while they are unread.
//
// One mutex guards an Endpoint with its connections and messages. Hold it for every call, unless the
// method says otherwise. The Events run with it held, so a program can guard its own state with it too.
// No call blocks, except Endpoint.Close.
//
// docs/internals/connections.md describes the protocol.
package socket

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"odl/fabric"
	"odl/internal/fault"
	"odl/internal/fifo"
	"odl/internal/guard"
	"odl/internal/handle"
	"odl/internal/pool"
)

// Config describes an endpoint to open.
type Config struct {
	// Core describes the fabric endpoint. Its Handler gets the completions of tagged messages.
	Core fabric.Config
	// Lanes is how many independent windows a connection has for buffered messages, up to 256.
	// MaxMessage is the longest that a peer may send, up to 1 GiB. Both ends must agree on them.
	Lanes, MaxMessage int
	// Opaque allows buffered messages from and to opaque regions, at both ends or at neither. The
	// program must then expect messages that are held.
	Opaque bool
	Events Events
}

// Events tell the program what has happened. Any may be nil. They run inside Unlock or Progress, or
// on the endpoint's goroutine while nobody calls. They must not block, nor call those two methods.
type Events struct {
	// Connected reports that a listener has accepted a connection from Dial.
	Connected func(*Conn)
	// Disconnected reports that a connection has ended, other than by its own Close. It follows the
	// Arriving of every message that came. Conn.Err gives the cause. The program still calls Close.
	Disconnected func(*Conn)
	// Closed reports that Conn.Closing has become false.
	Closed func(*Conn)

	// Arriving announces a buffered message, in the order sent. The message is now the program's to
	// release. Arrived follows once it is whole or has failed, unless it has been released.
	Arriving, Arrived func(*Message)
	// Notified reports the peer's Conn.Notify.
	Notified func(c *Conn, lane uint8, tag uint16)
	// Sent ends a Conn.Send. With fabric.OK the peer's process has the message.
	Sent func(context uint64, status fabric.Status)
	// Writable reports that Conn.Writable may have become true.
	Writable func(c *Conn, lane uint8)

	// Unlocking runs last before the mutex is released.
	Unlocking func()
	// Broken reports that a panic has closed the endpoint. Operations in flight never complete.
	Broken func()
}

// Endpoint is a fabric endpoint with its listeners and connections.
type Endpoint struct {
	mu                sync.Mutex
	events            Events
	core              *fabric.Endpoint
	lanes, maxMessage int
	opaque, closed    bool
	completions       completionQueue

	listeners map[uint64]func(*Conn)
	// A record names a connection by its peer and id, and a completion by its handle.
	remotes    map[*fabric.Peer]*remote
	byHandle   handle.Table[Conn]
	recent     *Conn
	lastDialed uint32
	// lost holds the connections whose peer is down, until its last records have been read.
	lost []*Conn
	// mismatchLogged is when a peer of another version was last logged.
	mismatchLogged time.Time

	slots                 []slot
	nextSlot, filledSlots int
	// blocked holds the remotes whose outbox is not empty. retry tries them again.
	blocked []*remote
	retry   *time.Timer

	// words holds the payloads of the records in flight that have a number.
	words    handle.Slab[[wordSize]byte]
	messages handle.Slab[Message]
	mirrors  handle.Slab[mirror]
	buffers  pool.Buffers
	bodies   int // in flight, in both directions

	// The operation being posted lives here, so that posting allocates nothing.
	op      fabric.Op
	receive fabric.Receive
	segment [1][]byte
	region  [1]*fabric.Region
}

// remote is a peer with which there are connections.
type remote struct {
	conns map[uint32]*Conn // by id
	// outbox holds the operations that the core has refused for now.
	outbox fifo.Queue[operation]
}

func (e *Endpoint) connsWith(peer *fabric.Peer) map[uint32]*Conn {
	if r := e.remotes[peer]; r != nil {
		return r.conns
	}
	return nil
}

// Open opens an endpoint. Peers that dial it get no answer before its first Listen or Dial.
func Open(config Config) (*Endpoint, error) {
	if config.Lanes < 0 || config.Lanes > maxLanes || config.MaxMessage < 0 || config.MaxMessage > maxMessage {
		return nil, fmt.Errorf("%w: the limits are %d lanes and messages of %d bytes", fabric.ErrInvalid, maxLanes, maxMessage)
	}
	e := &Endpoint{
		events: config.Events, lanes: config.Lanes, maxMessage: config.MaxMessage, opaque: config.Opaque,
		listeners: map[uint64]func(*Conn){}, remotes: map[*fabric.Peer]*remote{},
		lastDialed: rand.Uint32(), // so that a port's next owner does not repeat the ids of its last
		buffers:    pool.Buffers{MaxIdle: maxIdleBytes},
	}
	q := &e.completions
	q.tagged, q.wake, q.stop = config.Core.Handler, make(chan struct{}, 1), make(chan struct{})
	config.Core.Handler = q
	var err error
	e.core, err = fabric.Open(config.Core)
	if err != nil {
		return nil, err
	}
	go e.run()
	return e, nil
}

// Core returns the fabric endpoint, for its address, progress and regions. It needs no lock.
func (e *Endpoint) Core() *fabric.Endpoint { return e.core }

// Close closes the fabric endpoint, which ends every connection. Of the Events, only Unlocking follows.
func (e *Endpoint) Close() {
	if !e.closed {
		e.closed = true
		close(e.completions.stop)
		e.core.Close()
	}
}

// Lock takes the mutex.
func (e *Endpoint) Lock() {
	e.mu.Lock()
	e.completions.attended.Store(true)
}

// TryLock takes the mutex if it is free.
func (e *Endpoint) TryLock() bool {
	locked := e.mu.TryLock()
	if locked {
		e.completions.attended.Store(true)
	}
	return locked
}

// Unlock acts on what has happened meanwhile, and releases the mutex.
func (e *Endpoint) Unlock() {
	defer e.mu.Unlock()
	defer guard.Handle(e.breakDown)
	for q := &e.completions; ; q.attended.Store(true) {
		e.dispatch()
		q.attended.Store(false)
		if !q.filled.Load() {
			break
		}
	}
	if e.events.Unlocking != nil {
		e.events.Unlocking()
	}
}

func (e *Endpoint) breakDown(any) {
	defer guard.Handle(nil)
	e.Close()
	if e.events.Broken != nil {
		e.events.Broken()
	}
}

// Progress is the core's Progress, and then runs the Events that are due.
func (e *Endpoint) Progress() {
	e.core.Progress()
	if e.completions.filled.Load() {
		defer guard.Handle(e.breakDown)
		e.dispatch()
	}
}

// Poll is Progress for a caller that does not hold the mutex. It takes the mutex only to run Events,
// so that a caller which spins does not keep others out.
func (e *Endpoint) Poll() {
	q := &e.completions
	q.pollers.Add(1)
	e.core.Progress()
	q.pollers.Add(-1)
	if q.filled.Load() {
		e.Lock()
		defer e.Unlock() // which runs the Events
	}
}

// run acts on the completions that come while the program is not calling.
func (e *Endpoint) run() {
	fault.MakeRoom()
	for {
		select {
		case <-e.completions.wake:
			e.Lock()
			e.Unlock()
		case <-e.completions.stop:
			return
		}
	}
}

// purpose says what an operation is for. A cookie's Context holds it above the connection's handle.
type purpose uint32

const (
	tagged purpose = iota // the program's
	receiveRecord
	receiveBody
	receiveOutward
	receiveReturn
	discard
	sendRecord
	sendWord // a record with a number
	sendClose
	sendInline
	sendBody
	sendHeld
	sendOutward
	sendReturn
)

func purposeOf(done *fabric.Completion) purpose { return purpose(done.Cookie.Context >> 32) }

// dispatch acts on the queued completions.
func (e *Endpoint) dispatch() {
	for e.completions.filled.Load() {
		list := e.completions.take()
		for i := 0; i < len(list) && !e.closed; i++ {
			e.complete(&list[i])
		}
		e.flushOutboxes()
		if e.filledSlots == 0 && !e.completions.filled.Load() {
			e.disconnectLost()
		}
	}
}

func (e *Endpoint) complete(done *fabric.Completion) {
	purpose := purposeOf(done)
	if done.Event == fabric.PeerDown {
		for _, c := range e.connsWith(done.Peer) {
			c.lose(done.Status)
		}
		return
	}
	if purpose == receiveRecord {
		e.fillSlot(done)
		return
	}
	c := e.byHandle.Get(uint32(done.Cookie.Context))
	switch purpose {
	case receiveBody:
		e.bodies--
		c.bodyReceived(done)
	case receiveOutward:
		c.outwardReceived(done)
	case receiveReturn:
		e.bodies--
		c.legEnded(e.messages.Get(done.Cookie.Extra), done.Status)
	case discard:
		c.discarded(done)
	default:
		c.sent(purpose, done)
	}
	c.unref()
}

// completionQueue is the core's Handler. That may not call the core, so it queues this package's
// completions for whoever holds the mutex.
type completionQueue struct {
	tagged fabric.Handler

	mu            sync.Mutex
	queued, taken []fabric.Completion
	// filled says that queued is not empty, and attended that the holder of the endpoint's mutex will
	// look. Each is set before the other is read, so either that holder or run sees a completion.
	filled, attended atomic.Bool
	wake, stop       chan struct{}
	// pollers counts the callers of Poll, who will look too.
	pollers atomic.Int32
}

// Complete implements fabric.Handler.
func (q *completionQueue) Complete(done *fabric.Completion) {
	ours := done.Event == fabric.PeerDown ||
		purposeOf(done) != tagged && (done.Event == fabric.Sent || done.Event == fabric.Received)
	if !ours {
		if q.tagged != nil {
			q.tagged.Complete(done)
		}
		return
	}
	q.mu.Lock()
	q.queued = append(q.queued, *done)
	q.filled.Store(true)
	q.mu.Unlock()
	if !q.attended.Load() && q.pollers.Load() == 0 {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
}

// take returns the queued completions. They are valid until the next take.
func (q *completionQueue) take() []fabric.Completion {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.queued, q.taken = q.taken[:0], q.queued
	q.filled.Store(false)
	return q.taken
}

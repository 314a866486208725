package netconn

import (
	"sync"
	"sync/atomic"
	"time"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/fault"
	"odl/internal/handle"
	"odl/internal/pool"
)

// maxIdleBytes bounds the buffers that a station keeps for later writes.
const maxIdleBytes = 4 << 20

// station is an endpoint that lasts while a listener, a dial or a connection uses it.
type station struct {
	*socket.Endpoint
	users atomic.Int32

	// domain holds the buffers that are on loan. No peer can reach it.
	domain *fabric.Domain
	// pieces holds what has been written and has not arrived. Its numbers are the contexts of the sends.
	pieces  handle.Slab[piece]
	buffers pool.Buffers

	sleepers map[*waiter]struct{}
	// eagerSleepers counts those that want the core's thread to work for them at once.
	eagerSleepers int
	// spinning says that a caller polls for all. polled says that one has, since the core last heard Idle.
	spinning, polled bool
	// broken says that an internal error has closed the endpoint.
	broken bool
}

// openStation returns a station with one user.
func openStation(core fabric.Config) (*station, error) {
	s := &station{domain: fabric.NewDomain(), buffers: pool.Buffers{MaxIdle: maxIdleBytes}, sleepers: map[*waiter]struct{}{}}
	s.users.Store(1)
	changed := func(c *socket.Conn) {
		if conn, ok := c.Context.(*Conn); ok {
			conn.wakeAll()
		}
	}
	var err error
	s.Endpoint, err = socket.Open(socket.Config{Core: core, Lanes: 1, MaxMessage: maxPiece, Events: socket.Events{
		Connected: changed, Disconnected: changed, Closed: changed,
		Arriving: func(m *socket.Message) { connOf(m.Conn).arriving(m) },
		Arrived:  func(m *socket.Message) { connOf(m.Conn).reader.wake() },
		Notified: func(c *socket.Conn, _ uint8, notice uint16) { connOf(c).notified(notice) },
		Writable: func(c *socket.Conn, _ uint8) { connOf(c).writer.wake() },
		Sent:     s.sent, Unlocking: s.handOverProgress, Broken: s.breakDown,
	}})
	return s, err
}

func connOf(c *socket.Conn) *Conn { return c.Context.(*Conn) }

func (s *station) breakDown() {
	s.broken = true
	for w := range s.sleepers {
		w.wake()
	}
}

// dialers holds the station from which this process dials. Its lock is also taken to drop a user.
var dialers struct {
	sync.Mutex
	station *station
}

// dialingStation returns the shared station, with one more user.
func dialingStation() (*station, error) {
	dialers.Lock()
	defer dialers.Unlock()
	if s := dialers.station; s != nil && s.isSound() {
		s.users.Add(1)
		return s, nil
	}
	s, err := openStation(fabric.Config{})
	if err != nil {
		return nil, err
	}
	dialers.station = s
	return s, nil
}

func (s *station) isSound() bool {
	s.Lock()
	defer s.Unlock()
	return !s.broken
}

// release drops a user. After the last one it closes the endpoint, which waits for peers.
func (s *station) release() {
	if s.dropUser() {
		s.close()
	}
}

// dropUser reports whether that was the last one.
func (s *station) dropUser() bool {
	dialers.Lock()
	defer dialers.Unlock()
	isLast := s.users.Add(-1) == 0
	if isLast && dialers.station == s {
		dialers.station = nil
	}
	return isLast
}

func (s *station) close() {
	// The core goes first, so that the wait does not hold the mutex.
	s.Core().Close()
	s.Lock()
	defer s.Unlock()
	s.Close()
}

// lingerTime bounds how long Close waits for a peer, which may be stopped or unplugged.
const lingerTime = 2 * time.Second

// linger runs a task that waits for peers, and leaves it running if it takes longer than lingerTime.
func linger(task func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		fault.MakeRoom()
		task()
	}()
	select {
	case <-done:
	case <-time.After(lingerTime):
	}
}

package fabric

import (
	"cmp"
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/conn"
	"odl/fabric/internal/progress"
	"odl/fabric/internal/settings"
	"odl/fabric/internal/slab"
	"odl/internal/limits"
	"odl/internal/pool"
)

// Config describes an endpoint to open.
type Config struct {
	Handler Handler
	// Domain holds the memory that peers' addressed operations may reach. It may be nil.
	Domain *Domain
	// Port asks for a number, and fails with unix.EADDRINUSE if it is taken. 0 takes a free one.
	Port uint16
	// Public leaves the secret out of the address, so that host and port are enough to connect.
	// A public peer that is down is dialled again by the next operation for it.
	Public bool
	// Link, if not empty, replaces "auto" in ODL_LINK.
	Link string
	// Host, if not 0, is the host to pretend to be on, in place of LocalHost.
	Host HostID
}

// env is all that an endpoint knows of the world besides its links, so that a test can simulate it.
type env struct {
	clock func() time.Duration
	// wallClock orders connection attempts, also those of different processes.
	wallClock func() uint64
	random    func() uint64
	timeout   time.Duration
	// bufferLimit is ODL_BUFFER_LIMIT, or 0 for the default.
	bufferLimit int
	grants      grantPolicy
	log         *zap.Logger
}

// Endpoint is a port on this host with its connections.
type Endpoint struct {
	// driver has the lock, which guards everything else.
	driver progress.Driver
	clock  clock.Clock
	port   conn.Port
	// cables is nil if the settings rule them out.
	cables *cableFinder

	address Address
	domain  *Domain
	handler Handler
	// completion is the one that is being reported.
	completion Completion

	// closing stops completions and new operations; closed stops everything.
	closing, closed bool
	closeCalled     atomic.Bool
	// abandoned says that the process is ending, and that the lock's holder will never let go.
	abandoned atomic.Bool

	peerTable
	// busy holds the peers with something to send, and owing the responders that owe a Reply.
	busy  []*Peer
	owing []*responder
	// backlog counts the addressed operations that wait to be sent.
	backlog int

	posted   matchTables[*receive]
	messages messageStore
	budget   budget
	deadlock deadlockWatch
	qps      qpTable
	grants   grantTable

	operations slab.Table[operation]
	receives   slab.Table[receive]
	responses  slab.Table[response]
	pool       pool.Buffers
	trimmer    trimmer
}

// newEndpoint returns an endpoint that has no link and no progress thread yet.
func newEndpoint(config Config, address Address, env env) *Endpoint {
	if !config.Public {
		address.Secret = env.random() | 1
	}
	e := &Endpoint{clock: clock.New(env.clock), handler: config.Handler, domain: config.Domain, address: address}
	e.driver.Init((*engine)(e), &e.clock)
	e.port.Init(address.internal(), conn.Env{
		Clock: &e.clock, WallClock: env.wallClock, Random: env.random, Timeout: env.timeout, Log: env.log, Pool: &e.pool,
		OnReport: e.grants.fetches.OnReport,
	}, (*acceptor)(e))
	e.peers, e.sources = map[peerKey]*Peer{}, map[uint32]bool{}
	e.grants.grantPolicy = env.grants
	e.qps.rounds = uint32(env.random())
	e.budget.limit = cmp.Or(env.bufferLimit, settings.DefaultBufferLimit)
	// A Data frame may name an operation or a receive.
	e.receives.IsSecond = true
	e.initPools()
	return e
}

// Open opens an endpoint.
func Open(config Config) (*Endpoint, error) {
	s, err := readSettings()
	if err != nil {
		return nil, err
	}
	host, err := LocalHost()
	if err != nil {
		return nil, err
	}
	e, err := openOn(cmp.Or(config.Host, host), s, config)
	limits.Explain(err)
	return e, err
}

func openOn(host HostID, s settings.Settings, config Config) (*Endpoint, error) {
	if config.Port > MaxPort {
		return nil, fmt.Errorf("%w: port %d is above %d", ErrInvalid, config.Port, MaxPort)
	}
	if s.Link == settings.Auto && config.Link != "" {
		if err := s.SetLink(config.Link); err != nil {
			return nil, fmt.Errorf("%w: the link %w", ErrInvalid, err)
		}
	}
	poller, err := progress.NewPoller()
	if err != nil {
		return nil, err
	}
	links, err := openLinks(s, host, config.Port, poller)
	if err != nil {
		poller.Close()
		return nil, err
	}
	e := newEndpoint(config, Address{Host: host, Port: links.number}, env{
		clock: clock.Monotonic, random: unguessable, timeout: s.Timeout, bufferLimit: s.BufferLimit, log: Log(),
		grants:    policyFor(&s),
		wallClock: func() uint64 { return uint64(time.Now().UnixNano()) },
	})
	e.locked(func() {
		e.cables = links.addTo(&e.port)
		e.driver.Start(poller)
	})
	enrol(e)
	serveStats()
	e.port.Log.Debug("endpoint open", zap.Stringer("address", e.address), zap.String("link", s.Link))
	return e, nil
}

// Address returns what peers need to reach the endpoint.
func (e *Endpoint) Address() Address { return e.address }

// report hands e.completion to a handler.
func (e *Endpoint) report(handler Handler) {
	if handler != nil && !e.closing {
		handler.Complete(&e.completion)
	}
	e.driver.NoteCompletion()
}

// handlerOf returns the handler for a queue pair, or with nil for addressed operations.
func (e *Endpoint) handlerOf(qp *QueuePair) Handler {
	if qp != nil {
		return qp.handler
	}
	return e.handler
}

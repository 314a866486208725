// Package handshake is the protocol and the state machine of the rdma_cm connection manager. It
// swaps queue pair parameters over TCP and reports events, and knows nothing of verbs.
//
// The active side sends a request, the passive side a reply or a rejection, and the active side
// ends with ready. The TCP connection then stays open and silent: its end is the disconnection, so
// a peer that dies is noticed too. A datagram service stops at the reply.
//
// One lock guards every ID and Channel. No call blocks while it is held: a goroutine for each
// socket does the waiting. Errors wrap the errno that rdma_cm gives for them.
package handshake

import (
	"container/list"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

var (
	mu    sync.Mutex
	acked = sync.NewCond(&mu)
)

// Service is what the two sides must agree on besides the port.
type Service struct {
	PortSpace uint16 // an rdma_port_space
	Datagram  bool
}

type state string

const (
	idle          state = "new"
	bound         state = "bound"
	listening     state = "listening"
	addrResolved  state = "resolved to an address"
	routeResolved state = "resolved to a route"
	connecting    state = "waiting for a reply"
	responded     state = "holding a reply"
	requested     state = "holding a request"
	accepted      state = "waiting for the peer to be ready"
	established   state = "established"
	ended         state = "ended"
)

// Info is what is known of an ID's connection so far.
type Info struct {
	Src, Dst netip.AddrPort
	// Local is set by Connect or Accept, and Peer by the request or the reply.
	Local, Peer *Params
	Passive     bool
}

// ID is a listener or one end of a connection.
type ID struct {
	service Service
	log     *zap.Logger
	channel *Channel
	state   state
	info    Info
	socket  *socket
	options bindOptions
	queued  []*list.Element // its events in the channel's queue
	unacked int
	backlog *backlog // of a listener

	destroyed bool
}

// NewID returns an ID whose events go to channel.
func NewID(channel *Channel, service Service, log *zap.Logger) *ID {
	return &ID{service: service, log: log, channel: channel, state: idle}
}

// Info returns a snapshot.
func (id *ID) Info() Info {
	mu.Lock()
	defer mu.Unlock()
	return id.info
}

func (id *ID) wrongState() error {
	return fmt.Errorf("the id is %s: %w", id.state, unix.EINVAL)
}

func (id *ID) report(kind EventKind, status int, data []byte) {
	id.channel.post(&Event{Kind: kind, Status: status, ID: id, Data: data})
}

// SetV6Only chooses whether an IPv6 wildcard excludes IPv4. It must come before Bind.
func (id *ID) SetV6Only(only int) error {
	mu.Lock()
	defer mu.Unlock()
	if id.state != idle {
		return id.wrongState()
	}
	id.options.v6Only = &only
	return nil
}

// SetReuseAddr chooses whether other IDs that ask the same may bind the port too. As in the kernel,
// it may be turned on until Listen, and off until Bind.
func (id *ID) SetReuseAddr(reuse bool) error {
	mu.Lock()
	defer mu.Unlock()
	if id.state == listening || !reuse && id.state != idle {
		return id.wrongState()
	}
	id.options.shared = reuse
	if id.state == bound {
		id.socket.releasePort()
	}
	return nil
}

// Bind takes a local address. Port 0 stands for any free port.
func (id *ID) Bind(addr netip.AddrPort) error {
	mu.Lock()
	defer mu.Unlock()
	return id.bind(addr)
}

func (id *ID) bind(addr netip.AddrPort) error {
	if id.state != idle {
		return id.wrongState()
	}
	s, err := bindSocket(addr, id.options)
	if err != nil {
		return fmt.Errorf("binding %s: %w", addr, err)
	}
	local, err := s.localAddr()
	if err != nil {
		s.Close()
		return fmt.Errorf("binding %s: %w", addr, err)
	}
	id.socket, id.state = s, bound
	id.info.Src = netip.AddrPortFrom(addr.Addr(), local.Port())
	return nil
}

// ResolveAddr chooses the destination, and binds to src if the ID is not bound. src may be the
// zero value. AddrResolved or AddrError is queued before it returns.
func (id *ID) ResolveAddr(src, dst netip.AddrPort) error {
	mu.Lock()
	defer mu.Unlock()
	switch id.state {
	case idle:
	case bound:
		src = id.info.Src
	default:
		return id.wrongState()
	}
	if src.IsValid() && src.Addr().Is4() != dst.Addr().Is4() {
		return fmt.Errorf("%s and %s are of different families: %w", src, dst, unix.EINVAL)
	}
	from, err := sourceFor(dst)
	if err != nil {
		id.log.Info("rdma_cm: no route", zap.Stringer("to", dst), zap.Error(err))
		id.report(AddrError, -int(Errno(err)), nil)
		return nil
	}
	if dst.Addr().Is4In6() {
		from = netip.AddrFrom16(from.As16())
	}
	if dst.Addr().IsUnspecified() {
		dst = netip.AddrPortFrom(from, dst.Port())
	}
	if src.IsValid() && !src.Addr().IsUnspecified() {
		from = src.Addr()
	}
	if id.state == idle {
		if err := id.bind(netip.AddrPortFrom(from, src.Port())); err != nil {
			return err
		}
	}
	id.info.Src, id.info.Dst = netip.AddrPortFrom(from, id.info.Src.Port()), dst
	id.state = addrResolved
	id.report(AddrResolved, 0, nil)
	return nil
}

// ResolveRoute queues RouteResolved. The path itself is learnt in the handshake.
func (id *ID) ResolveRoute() error {
	mu.Lock()
	defer mu.Unlock()
	if id.state != addrResolved {
		return id.wrongState()
	}
	id.state = routeResolved
	id.report(RouteResolved, 0, nil)
	return nil
}

// Migrate moves the ID and its queued events to another channel, then waits until the events
// taken from the old one are acknowledged.
func (id *ID) Migrate(to *Channel) {
	mu.Lock()
	defer mu.Unlock()
	for _, moving := range append(id.unclaimed(), id) {
		to.post(moving.channel.withdraw(moving)...)
		moving.channel = to
	}
	id.awaitAcks()
}

// Destroy ends whatever the ID is doing, drops its queued events, and waits until those already
// taken are acknowledged. A listener refuses the requests that nobody has taken.
func (id *ID) Destroy() {
	mu.Lock()
	defer mu.Unlock()
	for _, dying := range append(id.unclaimed(), id) {
		if dying.state == requested || dying.state == responded {
			dying.refuse(ReasonConsumer, nil)
		}
		dying.end()
		dying.destroyed = true
		dying.channel.withdraw(dying)
	}
	id.awaitAcks()
}

func (id *ID) awaitAcks() {
	for id.unacked > 0 {
		acked.Wait()
	}
}

// end closes the socket, which stops its goroutine.
func (id *ID) end() {
	if id.state == listening {
		id.backlog.close()
	}
	if id.socket != nil && id.state != ended {
		id.socket.hangUp()
	}
	id.state = ended
}

// Errno returns the errno that an error stands for.
func Errno(err error) unix.Errno {
	var errno unix.Errno
	switch {
	case errors.As(err, &errno):
		return errno
	case errors.Is(err, errProtocol):
		return unix.EPROTO
	case errors.Is(err, os.ErrDeadlineExceeded):
		return unix.ETIMEDOUT
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return unix.ECONNRESET
	}
	return unix.EIO
}

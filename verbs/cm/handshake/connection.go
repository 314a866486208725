package handshake

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// Reasons for a Rejected event, as InfiniBand numbers them.
const (
	ReasonNoListener   = 8
	ReasonConsumer     = 28
	ReasonVendorOption = 35
)

// A datagram service reports refusals as Unreachable, with reasons of its own.
const (
	datagramNoListener = 1
	datagramRejected   = 2
)

var (
	// answerTimeout is about as long as InfiniBand's connection manager goes on retrying.
	answerTimeout = time.Minute
	// listenGrace is how long a port may go on refusing before that is reported. Programs such as
	// perftest connect while their peer is about to listen, and count on resolving being slow.
	listenGrace = time.Second
)

const redialPause = 10 * time.Millisecond

func (id *ID) compose(kind messageKind, reason uint8, params Params, data []byte) (message, error) {
	m := message{kind, id.service, reason, params, data}
	if err := m.check(); err != nil {
		return m, fmt.Errorf("%w: %w", err, unix.EINVAL)
	}
	return m, nil
}

// expectAnswer starts or stops the clock. An ID that is not ended has an open socket to set it on.
func (id *ID) expectAnswer(expect bool) {
	var deadline time.Time
	if expect {
		deadline = time.Now().Add(answerTimeout)
	}
	_ = id.socket.SetDeadline(deadline)
}

// Connect sends a request. ConnectResponse follows, or Established for a datagram service, or else
// Rejected, Unreachable or ConnectError.
func (id *ID) Connect(params Params, data []byte) error {
	mu.Lock()
	defer mu.Unlock()
	if id.state != routeResolved {
		return id.wrongState()
	}
	m, err := id.compose(request, 0, params, append([]byte(nil), data...))
	if err != nil {
		return err
	}
	id.state, id.info.Local = connecting, &params
	giveUp, deadline := time.Now().Add(listenGrace), time.Now().Add(answerTimeout)
	go func() { id.follow(id.dial(m, giveUp, deadline)) }()
	return nil
}

// dial connects and sends the request. Only its goroutine replaces the socket.
func (id *ID) dial(request message, giveUp, deadline time.Time) error {
	for {
		_ = id.socket.SetDeadline(deadline) // connecting fails too if it is closed
		err := id.socket.connect(id.info.Dst)
		if err == nil {
			err = id.socket.send(request)
		}
		if !errors.Is(err, unix.ECONNREFUSED) || time.Now().After(giveUp) {
			return err
		}
		time.Sleep(redialPause)
		if err := id.replaceSocket(); err != nil {
			return err
		}
	}
}

// replaceSocket keeps the source port, which a socket gives up when it fails to connect.
func (id *ID) replaceSocket() error {
	mu.Lock()
	defer mu.Unlock()
	if id.state == ended {
		return id.wrongState()
	}
	id.socket.releasePort()
	s, err := bindSocket(id.info.Src, id.options)
	if err == nil {
		id.socket.Close()
		id.socket = s
	}
	return err
}

// Establish tells the passive side that ConnectResponse has been acted on.
func (id *ID) Establish() error {
	mu.Lock()
	defer mu.Unlock()
	if id.state == ended && id.info.Peer != nil && !id.info.Passive {
		return nil // the peer has left since it replied, and an event says so
	}
	if id.state != responded {
		return id.wrongState()
	}
	id.state = established
	id.tell(message{kind: ready, service: id.service})
	return nil
}

// CanAccept says whether Accept would succeed now, so that the caller can learn of
// a mistake before it moves its queue pair.
func (id *ID) CanAccept(params Params, data []byte) error {
	mu.Lock()
	defer mu.Unlock()
	_, err := id.composeReply(params, data)
	return err
}

func (id *ID) composeReply(params Params, data []byte) (message, error) {
	if id.state != requested {
		return message{}, id.wrongState()
	}
	return id.compose(reply, 0, params, data)
}

// Accept answers a request. Unless the service is datagram, Established follows, or else Rejected,
// Unreachable or ConnectError.
func (id *ID) Accept(params Params, data []byte) error {
	mu.Lock()
	defer mu.Unlock()
	m, err := id.composeReply(params, data)
	if err != nil {
		return err
	}
	id.state, id.info.Local = accepted, &params
	id.expectAnswer(true)
	id.tell(m)
	if id.service.Datagram {
		id.end()
	}
	return nil
}

// Reject refuses a request or a reply.
func (id *ID) Reject(reason uint8, data []byte) error {
	mu.Lock()
	defer mu.Unlock()
	if _, err := id.compose(reject, reason, Params{}, data); err != nil {
		return err
	}
	if id.state != requested && id.state != responded {
		return id.wrongState()
	}
	id.refuse(reason, data)
	return nil
}

func (id *ID) refuse(reason uint8, data []byte) {
	id.tell(message{kind: reject, service: id.service, reason: reason, data: data})
	id.end()
}

// NotifyEstablished takes data from the peer as proof that it is ready.
func (id *ID) NotifyEstablished() error {
	mu.Lock()
	defer mu.Unlock()
	switch id.state {
	case accepted:
		return nil // ready was sent before the data, and TCP does not lose it
	case established:
		return unix.EISCONN
	default:
		return id.wrongState()
	}
}

// Disconnect ends a connection. Each side gets one Disconnected, whichever calls first.
func (id *ID) Disconnect() error {
	return id.disconnect(func() { id.report(Disconnected, 0, nil) })
}

// disconnectDelay stands for the peer's reply, which InfiniBand's event follows.
const disconnectDelay = 5 * time.Millisecond

// BeginDisconnect is Disconnect for a caller that does not wait for the event. Such a one may destroy
// the ID next, as rping does. If the event were queued by then, it could be withdrawn from a thread
// that had just seen it in poll(2), and that thread would block for ever in taking it.
func (id *ID) BeginDisconnect() error {
	return id.disconnect(func() {
		time.AfterFunc(disconnectDelay, func() {
			mu.Lock()
			defer mu.Unlock()
			if !id.destroyed {
				id.report(Disconnected, 0, nil)
			}
		})
	})
}

func (id *ID) disconnect(report func()) error {
	mu.Lock()
	defer mu.Unlock()
	switch {
	case id.service.Datagram:
		return fmt.Errorf("a datagram service has no connection: %w", unix.EINVAL)
	case id.state == established || id.state == accepted:
		id.end()
		report()
	case id.state != ended:
		return id.wrongState()
	}
	return nil
}

// tell sends on a connected socket. If that fails so does reading, and follow reports it.
func (id *ID) tell(m message) { _ = id.socket.send(m) }

// follow applies the peer's messages until the ID has ended. err is the outcome of connecting.
func (id *ID) follow(err error) {
	for alive := true; alive; {
		var m message
		if err == nil {
			m, err = readMessage(id.socket)
		}
		mu.Lock()
		if id.state != ended && err == nil {
			err = id.receive(m)
		}
		if id.state != ended && err != nil {
			id.lose(err)
		}
		alive = id.state != ended
		mu.Unlock()
	}
}

func (id *ID) receive(m message) error {
	switch {
	case m.service != id.service:
		return fmt.Errorf("%w: it answered for another service", errProtocol)
	case m.kind == reply && id.state == connecting:
		id.info.Peer = &m.params
		if id.service.Datagram {
			id.end()
			id.report(Established, 0, m.paddedData())
			return nil
		}
		id.state = responded
		id.expectAnswer(false)
		id.report(ConnectResponse, 0, m.paddedData())
	case m.kind == ready && id.state == accepted:
		id.state = established
		id.expectAnswer(false)
		id.report(Established, 0, nil)
	case m.kind == reject && (id.state == connecting || id.state == accepted):
		id.refused(m.reason, m.paddedData())
	default:
		return fmt.Errorf("%w: it sent message kind %d while the id was %s", errProtocol, m.kind, id.state)
	}
	return nil
}

func (id *ID) refused(reason uint8, data []byte) {
	id.end()
	switch {
	case !id.service.Datagram:
		id.report(Rejected, int(reason), data)
	case id.info.Passive:
	case reason == ReasonNoListener:
		id.report(Unreachable, datagramNoListener, data)
	default:
		id.report(Unreachable, datagramRejected, data)
	}
}

// lose ends an ID whose socket has failed or whose peer has broken the protocol.
func (id *ID) lose(err error) {
	id.logEnd(id.info.Dst, err)
	switch errno := Errno(err); {
	case id.state == established || id.state == responded:
		id.end()
		id.report(Disconnected, 0, nil)
	case errno == unix.ECONNREFUSED:
		id.refused(ReasonNoListener, nil)
	case errno == unix.ECONNRESET || errno == unix.EPIPE:
		id.refused(ReasonConsumer, nil)
	case errno == unix.EPROTO:
		id.end()
		id.report(ConnectError, -int(errno), nil)
	default:
		id.end()
		id.report(Unreachable, -int(errno), nil)
	}
}

// logEnd warns only of a peer that speaks something else: all other ends are ordinary.
func (id *ID) logEnd(peer netip.AddrPort, err error) {
	level := zap.InfoLevel
	if errors.Is(err, errProtocol) {
		level = zap.WarnLevel
	}
	id.log.Log(level, "rdma_cm: connection ended", zap.Stringer("peer", peer), zap.Error(err))
}

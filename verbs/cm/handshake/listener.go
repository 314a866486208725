package handshake

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

const (
	// maxBacklog bounds the descriptors that strangers can make a listener hold. Further
	// connections wait in the kernel.
	maxBacklog = 256
	// acceptPause is the wait after accept has failed, as it does when descriptors run out.
	acceptPause = 100 * time.Millisecond
)

// requestTimeout is how long a new connection may stay silent.
var requestTimeout = 10 * time.Second

// backlog holds a listener's connections from accept until the application takes their request.
type backlog struct {
	slots    chan struct{} // one token for each connection below
	closed   chan struct{}
	silent   map[*socket]struct{}
	requests []*ID
}

func (b *backlog) close() {
	close(b.closed)
	for s := range b.silent {
		s.hangUp()
	}
}

// unclaimed returns the IDs of the requests that are still queued, oldest first.
func (id *ID) unclaimed() []*ID {
	if id.backlog == nil {
		return nil
	}
	return slices.Clone(id.backlog.requests)
}

// claim hands a request over to the application.
func (id *ID) claim(child *ID) {
	b := id.backlog
	b.requests = slices.DeleteFunc(b.requests, func(queued *ID) bool { return queued == child })
	<-b.slots
}

// Listen reports a ConnectRequest for each peer that connects to the bound address. As in the
// kernel, an ID that is not bound listens on a free port of every IPv4 address.
func (id *ID) Listen() error {
	mu.Lock()
	defer mu.Unlock()
	if id.state == idle {
		if err := id.bind(netip.AddrPortFrom(netip.IPv4Unspecified(), 0)); err != nil {
			return err
		}
	}
	if id.state != bound {
		return id.wrongState()
	}
	if err := id.socket.listen(); err != nil {
		return fmt.Errorf("listening on %s: %w", id.info.Src, err)
	}
	id.state = listening
	id.backlog = &backlog{
		slots:  make(chan struct{}, maxBacklog),
		closed: make(chan struct{}),
		silent: map[*socket]struct{}{},
	}
	go id.acceptAll()
	return nil
}

func (id *ID) acceptAll() {
	b := id.backlog
	for {
		select {
		case b.slots <- struct{}{}:
		case <-b.closed:
			return
		}
		s, peer, err := id.socket.accept()
		if err == nil {
			go id.greet(s, peer)
			continue
		}
		<-b.slots
		select {
		case <-time.After(acceptPause):
			id.log.Info("rdma_cm: cannot accept", zap.Error(err))
		case <-b.closed:
			return
		}
	}
}

// greet turns a connection into a ConnectRequest, or drops it without troubling the application.
func (id *ID) greet(s *socket, peer netip.AddrPort) {
	child, err := id.readRequest(s, peer)
	if err == nil {
		child.follow(nil)
		return
	}
	id.logEnd(peer, err)
	s.hangUp()
	<-id.backlog.slots
}

func (id *ID) readRequest(s *socket, peer netip.AddrPort) (*ID, error) {
	mu.Lock()
	defer mu.Unlock()
	if id.state != listening {
		return nil, id.wrongState()
	}
	id.backlog.silent[s] = struct{}{}
	_ = s.SetDeadline(time.Now().Add(requestTimeout)) // reading fails too if it is closed
	mu.Unlock()
	m, err := readMessage(s)
	mu.Lock()
	delete(id.backlog.silent, s)

	switch {
	case err != nil:
		return nil, err
	case id.state != listening:
		return nil, id.wrongState()
	case m.kind != request:
		return nil, fmt.Errorf("%w: it began with message kind %d", errProtocol, m.kind)
	case m.service != id.service:
		err := s.send(message{kind: reject, service: m.service, reason: ReasonNoListener})
		return nil, errors.Join(fmt.Errorf("the port serves another port space: %w", unix.ECONNREFUSED), err)
	}
	local, err := s.localAddr()
	if err != nil {
		return nil, err
	}
	child := NewID(id.channel, id.service, id.log)
	child.socket, child.state = s, requested
	child.info = Info{Src: local, Dst: peer, Peer: &m.params, Passive: true}
	child.expectAnswer(false)
	id.backlog.requests = append(id.backlog.requests, child)
	id.channel.post(&Event{Kind: ConnectRequest, ID: child, Listener: id, Data: m.paddedData()})
	return child, nil
}

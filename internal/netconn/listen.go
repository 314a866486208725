package netconn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/fifo"
)

const (
	// backlog is how many connections may wait for Accept. More are refused.
	backlog = 1024
	// Port 0 takes one of these numbers.
	firstAnyPort, anyPorts = 49152, 16384
)

// Listener implements net.Listener.
type Listener struct {
	station *station
	addr    Addr
	// claim keeps the port's number to this listener.
	claim *os.File
	// onlyLocal refuses other hosts.
	onlyLocal bool

	// turn admits one Accept at a time. It is taken before the station's mutex.
	turn sync.Mutex
	waiter
	waiting fifo.Queue[*Conn]
	closed  bool
}

// Listen listens on "host:port". The host is empty or this one's name, or "localhost" to refuse other hosts.
func Listen(address string) (*Listener, error) {
	addr, err := parseAddr(address)
	if err != nil {
		return nil, opError("listen", nil, nil, err)
	}
	l, err := listen(addr)
	if err != nil {
		return nil, opError("listen", nil, addr, err)
	}
	return l, nil
}

func listen(addr Addr) (*Listener, error) {
	local, err := fabric.LocalHost()
	if err != nil {
		return nil, err
	}
	if ip, _ := netip.ParseAddr(addr.Host); !ip.IsUnspecified() {
		if host, _ := socket.FindHost(addr.Host); host != local {
			return nil, fmt.Errorf("%w: this host's name is %s", unix.EADDRNOTAVAIL, local.Name())
		}
	}
	l := &Listener{addr: Addr{local.Name(), addr.Port}, onlyLocal: socket.IsLoopback(addr.Host)}
	if l.onlyLocal {
		l.addr.Host = "localhost"
	}
	if addr.Port != 0 {
		return l, l.open(local)
	}
	const tries = 64
	for range tries {
		l.addr.Port = uint16(firstAnyPort + rand.N(anyPorts))
		if err = l.open(local); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return l, err
}

func (l *Listener) open(local fabric.HostID) (err error) {
	l.claim, err = socket.Claim(fmt.Sprintf("listener/%04x/%d", local.LID(), l.addr.Port))
	if err != nil {
		return err
	}
	l.station, err = takePlace(l.addr.Port)
	if err != nil {
		_ = l.claim.Close()
		return err
	}
	l.station.Lock()
	defer l.station.Unlock()
	l.station.Listen(serviceOf(l.addr.Port), l.admit)
	return nil
}

func takePlace(port uint16) (*station, error) {
	for _, place := range placesOf(port) {
		if s, err := openStation(fabric.Config{Port: place, Public: true}); !errors.Is(err, unix.EADDRINUSE) {
			return s, err
		}
	}
	return nil, fmt.Errorf("%w: other listeners have all %d of the places that this number can have", unix.EADDRINUSE, placesEach)
}

func (l *Listener) admit(sc *socket.Conn) {
	s := l.station
	isLocal := sc.RemoteAddress().Host.LID() == s.Core().Address().Host.LID()
	if l.waiting.Len() >= backlog || l.onlyLocal && !isLocal {
		sc.Close()
		return
	}
	s.users.Add(1)
	l.waiting.Push(s.newConn(sc, l.addr, addrOf(sc.RemoteAddress())))
	l.wake()
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.AcceptFor(time.Time{})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// AcceptFor is Accept, but returns ErrPaused if it is still waiting at a time that is not zero.
func (l *Listener) AcceptFor(pause time.Time) (*Conn, error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	s := l.station
	s.Lock()
	defer s.Unlock()
	for {
		switch {
		case l.closed:
			return nil, opError("accept", nil, l.addr, net.ErrClosed)
		case s.broken:
			return nil, opError("accept", nil, l.addr, errInternal)
		case l.waiting.Len() > 0:
			return l.waiting.Pop(), nil
		case hasPassed(pause):
			return nil, ErrPaused
		}
		s.sleep(&l.waiter, pause)
	}
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.addr }

// Close implements net.Listener. Connections that have been accepted go on, and the others are reset.
func (l *Listener) Close() error {
	unaccepted, wasOpen := l.stop()
	if !wasOpen {
		return opError("close", nil, l.addr, net.ErrClosed)
	}
	_ = l.claim.Close()
	linger(func() {
		for _, c := range unaccepted {
			c.awaitDelivery()
			l.station.release()
		}
		l.station.release()
	})
	return nil
}

func (l *Listener) stop() (unaccepted []*Conn, wasOpen bool) {
	l.station.Lock()
	defer l.station.Unlock()
	if l.closed {
		return nil, false
	}
	l.closed = true
	l.station.Listen(serviceOf(l.addr.Port), nil)
	for l.waiting.Len() > 0 {
		c := l.waiting.Pop()
		c.abort()
		unaccepted = append(unaccepted, c)
	}
	l.wake()
	return unaccepted, true
}

package netconn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/fault"
)

// nextPlaceTime is how long one place may be silent before the next is asked as well. Its owner may be stopped.
const nextPlaceTime = 50 * time.Millisecond

// Dial connects to "host:port". The context bounds only the connecting.
func Dial(ctx context.Context, address string) (*Conn, error) {
	to, err := parseAddr(address)
	if err != nil {
		return nil, opError("dial", nil, nil, err)
	}
	c, err := dial(ctx, to)
	if err != nil {
		return nil, opError("dial", nil, to, err)
	}
	return c, nil
}

func dial(ctx context.Context, to Addr) (*Conn, error) {
	host, err := socket.FindHost(to.Host)
	if err != nil {
		return nil, err
	}
	s, err := dialingStation()
	if err != nil {
		return nil, err
	}
	d := dialer{station: s, host: host, port: to.Port, places: placesOf(to.Port)}
	defer context.AfterFunc(ctx, d.wake)()
	c, err := d.run(ctx)
	if err != nil && s.dropUser() {
		// A stopped peer would hold this up, and nothing was written.
		go func() {
			fault.MakeRoom()
			s.close()
		}()
	}
	return c, err
}

// dialer asks for a port at each of its places in turn, until one accepts.
type dialer struct {
	waiter
	station *station
	host    fabric.HostID
	port    uint16

	// places have not been asked, and asking have not answered.
	places []uint16
	asking []*Conn
	nextAt time.Time
	// askedAgain holds the places that have had their second try.
	askedAgain []uint16
}

func (d *dialer) run(ctx context.Context) (*Conn, error) {
	s := d.station
	s.Lock()
	defer s.Unlock()
	defer func() {
		for _, c := range d.asking {
			c.shut()
		}
	}()
	for ctx.Err() == nil {
		c, err := d.takeAnswers()
		switch {
		case c != nil || err != nil:
			return c, err
		case s.broken:
			return nil, errInternal
		case len(d.places) == 0 && len(d.asking) == 0:
			return nil, unix.ECONNREFUSED
		case len(d.places) == 0:
			s.wait(&d.waiter, time.Time{})
		case len(d.asking) > 0 && !hasPassed(d.nextAt):
			s.wait(&d.waiter, d.nextAt)
		default:
			if err := d.askNext(); err != nil {
				return nil, err
			}
		}
	}
	return nil, ctx.Err()
}

func (d *dialer) askNext() error {
	s := d.station
	sc, err := s.Dial(fabric.Address{Host: d.host, Port: d.places[0]}, serviceOf(d.port))
	if errors.Is(err, fabric.ErrUnreachable) {
		return fmt.Errorf("%w: %w", unix.EHOSTUNREACH, err)
	} else if err != nil {
		return err
	}
	c := s.newConn(sc, addrOf(s.Core().Address()), Addr{d.host.Name(), d.port})
	c.observer = &d.waiter
	d.places, d.asking, d.nextAt = d.places[1:], append(d.asking, c), time.Now().Add(nextPlaceTime)
	return nil
}

// takeAnswers returns a connection that has been accepted, or an error that no other place would cure.
func (d *dialer) takeAnswers() (*Conn, error) {
	for i := len(d.asking) - 1; i >= 0; i-- {
		c := d.asking[i]
		cause := c.socket.Err()
		if cause == nil && !c.socket.Established() {
			continue
		}
		d.asking, c.observer = slices.Delete(d.asking, i, i+1), nil
		if c.socket.Established() {
			return c, nil
		}
		c.shut()
		place := c.socket.RemoteAddress().Port
		switch {
		case errors.Is(cause, fabric.ErrCableDown), errors.Is(cause, fabric.ErrUnreachable), errors.Is(cause, fabric.ErrVersion):
			return nil, explain(cause)
		case !errors.Is(cause, socket.ErrRefused) && !slices.Contains(d.askedAgain, place):
			// This may have been the end of our connection with the place's last owner.
			d.places, d.askedAgain = append(d.places, place), append(d.askedAgain, place)
		}
	}
	return nil, nil
}

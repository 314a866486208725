package linktest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"odl/fabric"
)

const (
	redial      = 100 * time.Millisecond
	progressGap = 100 * time.Millisecond
)

// ErrNoServer is wrapped by Dial's error when nothing answers.
var ErrNoServer = errors.New("no server answers")

// Client asks one server for trials.
type Client struct {
	route   Route
	control *conn
}

// Watcher follows a trial from the client. Its functions are called from one goroutine at a time.
type Watcher struct {
	// Busy is called each time that the server is found running another client's trial.
	Busy func()
	// Progress is called a few times a second with the part done, from 0 to 1.
	Progress func(float64)
}

// Dial finds the server, giving it up to wait to start.
func Dial(ctx context.Context, route Route, port uint16, wait time.Duration) (*Client, error) {
	for deadline := time.Now().Add(wait); ; time.Sleep(redial) {
		control, err := open(fabric.Config{Link: route.link})
		if err != nil {
			return nil, fmt.Errorf("opening an endpoint: %w", err)
		}
		c := &Client{route, control}
		if control.peer, err = control.endpoint.Peer(fabric.Address{Host: route.peer, Port: port}); err == nil {
			_, err = c.request(ctx, note{})
		}
		if err == nil {
			return c, nil
		}
		c.Close()
		if _, absent := errors.AsType[fabric.Status](err); !absent {
			return nil, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%w on port %d (%w): start `odl server` at the other end", ErrNoServer, port, err)
		}
	}
}

// Close releases the client's endpoint.
func (c *Client) Close() { c.control.endpoint.Close() }

func (c *Client) request(ctx context.Context, request note) (note, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errSilent)
	defer cancel()
	request.Version = version
	if err := c.control.tell(c.control.peer, request); err != nil {
		return note{}, err
	}
	var done fabric.Completion
	if err := c.control.sleep(ctx, &done); err != nil {
		return note{}, err
	}
	return c.control.read(&done)
}

// Run carries out a trial, waiting its turn if the server is busy.
func (c *Client) Run(ctx context.Context, trial Trial, watcher Watcher) ([]Result, error) {
	s, err := openSession(trial, c.route, false)
	if err != nil {
		return nil, err
	}
	defer s.close()
	request := note{Trial: &trial, Addresses: s.addresses()}
	answer, err := c.request(ctx, request)
	for err == nil && answer.Busy {
		watcher.Busy()
		answer, err = c.request(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	if err := s.connect(answer.Addresses); err != nil {
		return nil, err
	}
	var results []Result
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		results, err = s.run(ctx)
	}()
	for ticks := time.Tick(progressGap); ; {
		select {
		case <-finished:
			return results, err
		case <-ticks:
			watcher.Progress(s.progress())
		}
	}
}

package linktest

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"odl/fabric"
)

// session is one host's side of a trial.
type session struct {
	trial  Trial
	route  Route
	server bool
	conns  []*conn

	began atomic.Pointer[time.Time] // of the timed batch
	pings atomic.Int64              // sent in the timed batch
}

func openSession(trial Trial, route Route, server bool) (*session, error) {
	s := &session{trial: trial, route: route, server: server}
	for range trial.flows() {
		c, err := open(fabric.Config{Link: route.link})
		if err != nil {
			s.close()
			return nil, fmt.Errorf("opening an endpoint: %w", err)
		}
		s.conns = append(s.conns, c)
	}
	return s, nil
}

func (s *session) close() {
	for _, c := range s.conns {
		c.endpoint.Close()
	}
}

func (s *session) addresses() []fabric.Address {
	addresses := make([]fabric.Address, len(s.conns))
	for i, c := range s.conns {
		addresses[i] = c.endpoint.Address()
	}
	return addresses
}

func (s *session) connect(addresses []fabric.Address) error {
	if len(addresses) != len(s.conns) {
		return fmt.Errorf("%v needs %d addresses, not %d", s.trial, len(s.conns), len(addresses))
	}
	for i, c := range s.conns {
		var err error
		if c.peer, err = c.endpoint.Peer(addresses[i]); err != nil {
			return err
		}
	}
	return nil
}

// progress returns how much of the timed batch is done, from 0 to 1.
func (s *session) progress() float64 {
	began := s.began.Load()
	switch {
	case began == nil:
		return 0
	case s.trial.Test.streams():
		return min(1, float64(time.Since(*began))/float64(s.trial.Duration))
	}
	return float64(s.pings.Load()) / float64(s.trial.Iterations)
}

// run carries out the trial. If it fails here, the other end is told why.
func (s *session) run(ctx context.Context) ([]Result, error) {
	before := fabric.LocalStats()
	tallies, err := s.measure(ctx)
	if err != nil {
		for _, c := range s.conns {
			_ = c.tell(c.peer, failure(err)) // the other end may be what failed
		}
		return nil, err
	}
	link, retransmits := s.route.carrier(before, fabric.LocalStats())
	return summarise(s.trial, tallies, link, retransmits), nil
}

func (s *session) leads(f flow) bool { return f.fromServer == s.server }

func (s *session) measure(ctx context.Context) ([]tally, error) {
	ends := make([]*end, len(s.conns))
	for i, f := range s.trial.flows() {
		var err error
		if ends[i], err = newEnd(s.conns[i], f, i, s.leads(f)); err != nil {
			return nil, err
		}
	}
	// Every flow finishes warming up before any is timed, so that their times overlap.
	_, err := s.batch(ctx, ends, func(ctx context.Context, e *end) (tally, error) {
		return e.lead(ctx, func(sent int) bool { return sent < s.trial.Warmup }, 0)
	})
	if err != nil {
		return nil, err
	}
	s.began.Store(new(time.Now()))
	if s.trial.Test.streams() {
		return s.batch(ctx, ends, s.leadForDuration)
	}
	return s.batch(ctx, ends, s.pingLeader())
}

type leader func(context.Context, *end) (tally, error)

// batch runs one batch on every flow at once.
func (s *session) batch(ctx context.Context, ends []*end, lead leader) ([]tally, error) {
	tallies := make([]tally, len(ends))
	group, ctx := errgroup.WithContext(ctx)
	for i, e := range ends {
		group.Go(func() (err error) {
			if s.leads(e.flow) {
				tallies[i], err = lead(ctx, e)
			} else {
				tallies[i], err = e.follow(ctx)
			}
			return err
		})
	}
	return tallies, group.Wait()
}

func (s *session) leadForDuration(ctx context.Context, e *end) (tally, error) {
	var over atomic.Bool
	defer time.AfterFunc(s.trial.Duration, func() { over.Store(true) }).Stop()
	return e.lead(ctx, func(sent int) bool { return sent == 0 || !over.Load() }, 0)
}

// pingLeader leads the pings, and any load beside them: it starts first and stops last.
func (s *session) pingLeader() leader {
	var interval time.Duration
	if s.trial.Test == Jitter {
		interval = jitterInterval
	}
	loaded := make(chan struct{})
	return func(ctx context.Context, e *end) (tally, error) {
		if !e.pings {
			return e.lead(ctx, func(sent int) bool {
				if sent == 0 {
					close(loaded)
				}
				return s.pings.Load() < int64(s.trial.Iterations)
			}, 0)
		}
		if s.trial.Test == LatencyLoad {
			select {
			case <-loaded:
			case <-ctx.Done():
			}
		}
		return e.lead(ctx, func(sent int) bool {
			s.pings.Store(int64(sent))
			return sent < s.trial.Iterations
		}, interval)
	}
}

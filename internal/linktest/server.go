package linktest

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"odl/fabric"
)

// The ports that a server may use. Higher ones belong to the C API and to other programs.
const (
	DefaultPort = 1
	MaxPort     = 63
)

// handover is how long a request waits for the running trial before the client is told to retry.
const handover = time.Second

// Server runs the trials that clients ask for, one at a time so that none skews another.
type Server struct {
	route   Route
	control *conn
	busy    chan struct{}
}

// Listen opens the server's public endpoint.
func Listen(route Route, port uint16) (*Server, error) {
	control, err := open(fabric.Config{Link: route.link, Port: port, Public: true})
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("port %d is taken: is another server running? --port chooses another", port)
	}
	if err != nil {
		return nil, fmt.Errorf("opening port %d: %w", port, err)
	}
	return &Server{route, control, make(chan struct{}, 1)}, nil
}

// Serve answers clients until ctx ends, then closes the server. It calls report, never twice at
// once, with the outcome of each trial that began.
func (s *Server) Serve(ctx context.Context, report func(Trial, []Result, error)) error {
	defer s.control.endpoint.Close()
	defer func() { s.busy <- struct{}{} }()
	for ctx.Err() == nil {
		var done fabric.Completion
		err := s.control.sleep(ctx, &done)
		if ctx.Err() == nil && err != nil && done.Status == fabric.OK {
			return fmt.Errorf("waiting for a client: %w", err)
		}
		if !isNote(&done) || done.Peer == nil {
			continue // an answer found its client gone
		}
		var answer note
		if err == nil {
			answer, err = s.answer(ctx, &done, report)
		}
		if err != nil {
			answer = failure(err)
		}
		_ = s.control.tell(done.Peer, answer) // a trial whose client has left fails by itself
	}
	return nil
}

func (s *Server) answer(ctx context.Context, done *fabric.Completion, report func(Trial, []Result, error)) (note, error) {
	request, err := s.control.read(done)
	switch {
	case err != nil:
		return note{}, err
	case request.Version != version:
		return note{}, fmt.Errorf("the server speaks test protocol %d and the client %d: install one release on both",
			version, request.Version)
	case request.Trial == nil:
		return note{}, nil
	}
	if err := request.Trial.Check(); err != nil {
		return note{}, err
	}
	select {
	case s.busy <- struct{}{}:
	case <-time.After(handover):
		return note{Busy: true}, nil
	}
	session, err := openSession(*request.Trial, s.route, true)
	if err != nil {
		<-s.busy
		return note{}, err
	}
	finish := func() {
		session.close()
		<-s.busy
	}
	if err := session.connect(request.Addresses); err != nil {
		finish()
		return note{}, err
	}
	answer := note{Addresses: session.addresses()}
	go func() {
		defer finish()
		results, err := session.run(ctx)
		report(session.trial, results, err)
	}()
	return answer, nil
}

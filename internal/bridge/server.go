package bridge

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// MaxLimit is the highest memory limit.
	MaxLimit = 1 << 50
	// maxClients bounds the connections of one listener, and so the memory outside the limit. More wait.
	maxClients = 256
	// stallTime is how long a client may make no progress within a request, while it holds memory.
	stallTime = 30 * time.Second
	// acceptPause is how long the server waits for a descriptor to be free.
	acceptPause = 100 * time.Millisecond
)

// Server is a store with its clients.
type Server struct {
	// Failed hears why a client was dropped, and Answered of every request. Either may be nil.
	Failed   func(client net.Addr, err error)
	Answered func(client net.Addr, summary string)

	store     store
	stallTime time.Duration
}

// NewServer returns an empty store that uses up to limit bytes.
func NewServer(limit int64) *Server {
	return &Server{store: store{limit: min(limit, MaxLimit), values: map[string]*value{}}, stallTime: stallTime}
}

// Serve answers a listener's clients until ctx ends, and then closes them and the listener.
// It may run on several listeners at once.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	listener = netutil.LimitListener(listener, maxClients)
	var running sync.WaitGroup
	defer running.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() {
		<-serving.Done()
		_ = listener.Close()
	})
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			running.Go(func() { s.serveClient(serving, conn) })
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
			time.Sleep(acceptPause)
		case ctx.Err() == nil:
			return fmt.Errorf("waiting for clients: %w", err)
		default:
			return nil
		}
	}
}

func (s *Server) serveClient(ctx context.Context, conn net.Conn) {
	// A second Close would return before the first has finished.
	closeOnce := sync.OnceFunc(func() { _ = conn.Close() })
	defer closeOnce()
	defer context.AfterFunc(ctx, closeOnce)()
	if err := newSession(s, conn).run(); err != nil && ctx.Err() == nil && s.Failed != nil {
		s.Failed(conn.RemoteAddr(), err)
	}
}

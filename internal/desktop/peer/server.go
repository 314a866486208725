package peer

import (
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"odl/internal/desktop/folder"
	"odl/internal/desktop/sysinfo"
)

const (
	handshakeTimeout = 10 * time.Second
	idleTimeout      = time.Minute
	// maxHeader has room for the longest path, with every byte escaped.
	maxHeader = 32 << 10
)

// Server answers the hosts that are paired with this one. It asks its functions anew for each request.
type Server struct {
	Identity Identity
	// Paired returns the client for the host that has a key, or nil.
	Paired func(Key) *Client
	// Folder fails while nothing is shared.
	Folder func() (*folder.Folder, error)
	System func() (sysinfo.System, error)

	connections sync.Map
}

// Serve answers until the listener fails or is closed.
func (s *Server) Serve(listener net.Listener) error {
	defer s.Disconnect()
	server := http.Server{
		Handler:           s,
		ReadHeaderTimeout: handshakeTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeader,
		// A failed handshake is the caller's to report, and must not let any host fill our log.
		ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				s.connections.Store(conn, nil)
			case http.StateClosed:
				s.connections.Delete(conn)
			}
		},
	}
	return server.Serve(tls.NewListener(listener, &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{s.Identity.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
	}))
}

// Disconnect ends the requests in progress. Hosts that may still ask do so again.
func (s *Server) Disconnect() {
	for conn := range s.connections.Range {
		// Closing waits for a host whose cable is out, and fails if the connection has closed already.
		go func() { _ = conn.(*tls.Conn).NetConn().Close() }()
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	operation, known := strings.CutPrefix(r.URL.Path, prefix)
	if !known || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	var answer any
	var err error
	key := keyOf(r.TLS.PeerCertificates[0])
	if caller := s.Paired(key); caller == nil {
		err = folder.Unavailable.Errorf("it has not paired with this host, whose key is %s", key)
	} else if answer, err = s.carryOut(r, operation, caller); err != nil && folder.CauseOf(err) != folder.Interrupted {
		// A client that is still sending would see a broken connection in place of the reason.
		_, _ = io.Copy(io.Discard, r.Body)
	}
	if data, ok := answer.(io.ReadCloser); ok && err == nil {
		sendFile(w, data)
		return
	}
	if err != nil {
		w.WriteHeader(http.StatusConflict)
		answer = onWire(err)
	}
	_ = json.NewEncoder(w).Encode(answer) // a client that has left asks again
}

func onWire(err error) folder.Error {
	return folder.Error{Cause: folder.CauseOf(err), Message: err.Error()}
}

func (s *Server) carryOut(r *http.Request, operation string, caller *Client) (any, error) {
	if operation == "system" {
		return s.System()
	}
	shared, err := s.Folder()
	if err != nil {
		return nil, err
	}
	asked := at(folder.Top)
	if err := json.Unmarshal([]byte(r.Header.Get(requestHeader)), &asked); err != nil {
		return nil, err
	}
	ctx, entry := r.Context(), asked.Entry
	switch operation {
	case "stat":
		return shared.Stat(ctx, entry.Path)
	case "list":
		return shared.List(ctx, entry.Path)
	case "sum":
		return shared.Sum(ctx, entry)
	case "send":
		return shared.Send(ctx, entry, asked.Offset)
	case "prepare":
		return shared.Prepare(ctx, entry)
	case "receive":
		return shared.Receive(ctx, entry, asked.Offset, linkReader{r.Body})
	case "remove":
		return nil, shared.Remove(ctx, entry.Path, caller)
	}
	return nil, folder.Failed.Errorf("there is no operation %q", operation)
}

var buffers = sync.Pool{New: func() any { return new([folder.BufferSize]byte) }}

func sendFile(w http.ResponseWriter, data io.ReadCloser) {
	defer data.Close()
	buffer := buffers.Get().(*[folder.BufferSize]byte)
	defer buffers.Put(buffer)
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Trailer", errorTrailer)
	// The wrapper hides w's ReadFrom, which would use a small buffer of its own.
	if _, err := io.CopyBuffer(struct{ io.Writer }{w}, data, buffer[:]); err != nil {
		text, _ := json.Marshal(onWire(err))
		w.Header().Set(errorTrailer, url.PathEscape(string(text)))
	}
}

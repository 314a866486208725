package bridge

// One client's requests and replies.

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// maxWrite is how much a client must take within each stallTime.
const maxWrite = 4 << 20

type session struct {
	*Server
	conn net.Conn
	in   *bufio.Reader
	out  *bufio.Writer
	// isIdle holds between requests, when the client may be silent for as long as it likes.
	isIdle bool
}

func newSession(server *Server, conn net.Conn) *session {
	s := &session{Server: server, conn: conn}
	s.in, s.out = bufio.NewReader(s), bufio.NewWriter(s)
	return s
}

// Read reads from the client, with a deadline that progress renews.
func (s *session) Read(p []byte) (int, error) {
	var deadline time.Time
	if !s.isIdle {
		deadline = time.Now().Add(s.stallTime)
	}
	_ = s.conn.SetReadDeadline(deadline) // it fails only if Read will
	return s.conn.Read(p)
}

// Write is the counterpart of Read.
func (s *session) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		_ = s.conn.SetWriteDeadline(time.Now().Add(s.stallTime))
		n, err = s.conn.Write(p[written:min(len(p), written+maxWrite)])
		written += n
	}
	return written, err
}

// run returns nil if the client leaves between requests.
func (s *session) run() error {
	for s.awaitRequest() {
		r, err := readRequest(s.in)
		if err != nil {
			s.refuse(err)
			return err
		}
		outcome, err := s.answer(r)
		if err == nil {
			err = s.out.Flush()
		}
		if err != nil {
			return fmt.Errorf("%v %q: %w", r.operation, r.key, err)
		}
		if s.Answered != nil {
			s.Answered(s.conn.RemoteAddr(), fmt.Sprintf("%v %q: %v", r.operation, r.key, outcome))
		}
	}
	return nil
}

func (s *session) awaitRequest() bool {
	s.isIdle = true
	_, err := s.in.Peek(1)
	s.isIdle = false
	return err == nil
}

func (s *session) refuse(why error) {
	switch {
	case errors.Is(why, errUnknownOperation):
		s.reply(unknownOperation, nil)
	case errors.Is(why, errMalformed):
		s.reply(malformed, nil)
	}
	_ = s.out.Flush() // the connection is about to be closed
}

// reply starts a reply. out keeps any error for its Flush.
func (s *session) reply(outcome status, fields []byte) status {
	_ = s.out.WriteByte(byte(outcome))
	_, _ = s.out.Write(fields)
	return outcome
}

func (s *session) answer(r request) (status, error) {
	switch r.operation {
	case put:
		return s.put(r)
	case get:
		return s.get(r.key)
	case remove:
		if !s.store.set(r.key, nil) {
			return s.reply(notFound, nil), nil
		}
		return s.reply(done, nil), nil
	case list:
		return s.list(), nil
	default:
		dataBytes, keys := s.store.usage()
		return s.reply(done, binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(dataBytes)), uint32(keys))), nil
	}
}

func (s *session) put(r request) (status, error) {
	v := s.store.allocate(r)
	if v == nil {
		// Clients send all of a value before they look for the reply.
		_, err := io.CopyN(io.Discard, s.in, r.length)
		return s.reply(storeFull, nil), err
	}
	defer s.store.release(v)
	if _, err := io.ReadFull(s.in, v.data); err != nil {
		return malformed, err
	}
	s.store.set(r.key, v)
	return s.reply(done, nil), nil
}

func (s *session) get(key string) (status, error) {
	v := s.store.find(key)
	if v == nil {
		return s.reply(notFound, nil), nil
	}
	defer s.store.release(v)
	s.reply(done, binary.BigEndian.AppendUint64(appendString(nil, v.metadata), uint64(len(v.data))))
	if len(v.data) > s.out.Available() {
		// The data then leaves from the value's own memory, in pieces that the client's array has room for.
		_ = s.out.Flush()
	}
	_, err := s.out.Write(v.data)
	return done, err
}

func (s *session) list() status {
	keys := s.store.keys()
	s.reply(done, binary.BigEndian.AppendUint32(nil, uint32(len(keys))))
	for _, key := range keys {
		_, _ = s.out.Write(appendString(s.out.AvailableBuffer(), key))
	}
	return done
}

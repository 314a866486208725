// Package bridge is the tensor store of `odl bridge`: values in memory, by key, served over any listener.
//
// The protocol is OdinLink's, and docs/bridge.md describes it. The server does not look into a value's
// metadata or data.
package bridge

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"unicode/utf8"
)

// DefaultPort is the number of both the TCP port and odl's.
const DefaultPort = 29800

const (
	maxKey      = 256
	maxMetadata = 64 << 10
)

type operation uint8

const (
	put operation = iota + 1
	get
	remove
	list
	stat
)

func (o operation) String() string { return [...]string{"put", "get", "delete", "list", "stat"}[o-put] }

// status starts a reply.
type status uint8

const (
	done status = iota
	notFound
	unknownOperation
	storeFull
	malformed
)

func (s status) String() string {
	return [...]string{"done", "not found", "unknown operation", "the store is full", "malformed"}[s]
}

// After either of these the stream's position is unknown, so its connection is closed.
var (
	errUnknownOperation = errors.New("unknown operation")
	errMalformed        = errors.New("malformed request")
)

// request is all of a request but a put's data, which follows it in the stream.
type request struct {
	operation operation
	key       string
	metadata  []byte
	length    int64
}

// readRequest returns io.EOF only if the stream ends between requests.
func readRequest(from io.Reader) (r request, err error) {
	if err := binary.Read(from, binary.BigEndian, &r.operation); err != nil {
		return r, err
	}
	if r.operation < put || r.operation > stat {
		return r, fmt.Errorf("%w %d", errUnknownOperation, uint8(r.operation))
	}
	err = r.readFields(from)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return r, err
}

func (r *request) readFields(from io.Reader) error {
	key, err := readString(from, "key", maxKey)
	if err != nil {
		return err
	}
	if !utf8.Valid(key) {
		return fmt.Errorf("%w: the key is not UTF-8", errMalformed)
	}
	r.key = string(key)
	if r.operation != put {
		return nil
	}
	if r.metadata, err = readString(from, "metadata", maxMetadata); err != nil {
		return err
	}
	var length uint64
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return err
	}
	if length > math.MaxInt64 {
		return fmt.Errorf("%w: no value has %d bytes", errMalformed, length)
	}
	r.length = int64(length)
	return nil
}

func readString(from io.Reader, name string, longest uint32) ([]byte, error) {
	var length uint32
	if err := binary.Read(from, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length > longest {
		return nil, fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", errMalformed, name, length, longest)
	}
	text := make([]byte, length)
	_, err := io.ReadFull(from, text)
	return text, err
}

func appendString[T string | []byte](to []byte, text T) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(text))), text...)
}

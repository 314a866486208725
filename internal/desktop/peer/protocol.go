// Package peer is how two daemons talk: HTTP/1.1 inside TLS 1.3, in which each end shows its key.
//
// Every request is POST /v1/OPERATION, with its arguments as JSON in requestHeader. An answer is JSON.
// A file's bytes are the body of the answer to send, and of the request receive. A failure is a
// folder.Error: the body of an answer with status 409, or errorTrailer once bytes have gone.
package peer

import (
	"errors"
	"io"

	"odl/internal/desktop/folder"
)

const (
	prefix        = "/v1/"
	requestHeader = "Odl-Request"
	errorTrailer  = "Odl-Error"
)

// request holds the arguments of every operation. Those that take only a path use that of the entry.
type request struct {
	Entry  folder.Entry `json:"entry"`
	Offset int64        `json:"offset"`
}

func at(p folder.Path) request { return request{Entry: folder.Entry{Path: p}} }

// linkReader reads a body, and takes any failure for an interruption.
type linkReader struct{ io.ReadCloser }

func (r linkReader) Read(buffer []byte) (int, error) {
	n, err := r.ReadCloser.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		err = folder.Interrupted.Errorf("the connection broke: %v", err)
	}
	return n, err
}

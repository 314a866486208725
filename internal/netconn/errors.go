package netconn

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"odl/fabric"
)

// ErrPaused ends a call that has waited as long as it was told to. See Conn.ReadFor.
var ErrPaused = errors.New("paused")

var (
	errReset     = unix.ECONNRESET
	errAbandoned = fmt.Errorf("%w: a call gave up in the middle of a long transfer", unix.ECONNABORTED)
	errInternal  = fmt.Errorf("%w: %w", unix.EIO, fabric.ErrInternal)
)

// explain gives the cause of a connection's end the errno that TCP would report.
func explain(cause error) error {
	status := fabric.ErrPeerClosed
	errors.As(cause, &status)
	errno := unix.ECONNRESET
	switch status {
	case fabric.ErrPeerClosed:
		if errors.Is(cause, io.EOF) {
			return unix.EPIPE
		}
	case fabric.ErrAccess:
		return errReset // the writer has taken its buffer back
	case fabric.ErrCableDown, fabric.ErrUnreachable:
		errno = unix.EHOSTUNREACH
	case fabric.ErrLocalAccess:
		errno = unix.EFAULT
	case fabric.ErrProtocol, fabric.ErrVersion:
		errno = unix.EPROTO
	}
	return fmt.Errorf("%w: %w", errno, cause)
}

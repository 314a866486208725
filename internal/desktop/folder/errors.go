package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Cause is the class of a failure. It is the same on the wire and in the name of a D-Bus error.
type Cause string

// The causes.
const (
	NotFound    Cause = "NotFound"
	InvalidPath Cause = "InvalidPath"
	NoSpace     Cause = "NoSpace"
	OnlyCopy    Cause = "OnlyCopy"
	// Changed is a file that is no longer the one that was listed, or that failed its check.
	Changed Cause = "Changed"
	// Unavailable is a host that does not share with us.
	Unavailable Cause = "Unavailable"
	// Interrupted is a failure that waiting may cure, such as a pulled cable.
	Interrupted Cause = "Interrupted"
	Failed      Cause = "Failed"
)

// Error is a failure with its cause.
type Error struct {
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error.
func (c Cause) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// CauseOf classes an error. It returns "" for nil.
func CauseOf(err error) Cause {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Cause
	}
	switch {
	case err == nil:
		return ""
	case errors.Is(err, fs.ErrNotExist):
		return NotFound
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return NoSpace
	case errors.Is(err, syscall.ENAMETOOLONG):
		return InvalidPath
	}
	return Failed
}

// Known returns c, or Failed for a cause that this release does not have.
func (c Cause) Known() Cause {
	switch c {
	case NotFound, InvalidPath, NoSpace, OnlyCopy, Changed, Unavailable, Interrupted:
		return c
	}
	return Failed
}

// Package bus holds what the daemon and its clients share: the names on the session bus, and the
// forms of the JSON that its methods return.
package bus

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/godbus/dbus/v5"
)

const (
	// Name is the daemon's name on the bus, and that of OdinLink's interface.
	Name = "com.odinlink.Tb5Daemon"
	Path = "/com/odinlink/Tb5Daemon"
	// Extension is the interface for what OdinLink lacks.
	Extension = "odl.Desktop1"
	// ErrorPrefix begins the name of each of the daemon's errors.
	ErrorPrefix = "com.odinlink.Error."
)

// ErrNoDaemon is wrapped by the error of a call that did not reach the daemon, or outlived it.
var ErrNoDaemon = errors.New("odl_tb5_daemon does not answer")

// Client calls the daemon.
type Client struct {
	Conn *dbus.Conn
	// Flags may hold dbus.FlagNoAutoStart.
	Flags dbus.Flags
}

// Call calls a method, whose name includes its interface.
func (c Client) Call(method string, args ...any) *dbus.Call {
	call := c.Conn.Object(Name, Path).Call(method, c.Flags, args...)
	if failure, ok := errors.AsType[dbus.Error](call.Err); ok && !strings.HasPrefix(failure.Name, ErrorPrefix) {
		call.Err = fmt.Errorf("%w: %w", ErrNoDaemon, call.Err)
	}
	return call
}

// Ask calls a method of Extension that returns JSON.
func Ask[T any](c Client, method string, args ...any) (answer T, err error) {
	var text string
	if err = c.Call(Extension+"."+method, args...).Store(&text); err == nil {
		err = json.Unmarshal([]byte(text), &answer)
	}
	return answer, err
}

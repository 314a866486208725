package daemon

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/godbus/dbus/v5"
	"github.com/godbus/dbus/v5/introspect"
	"github.com/godbus/dbus/v5/prop"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/folder"
	"odl/internal/device"
)

// The causes that the folder has no use for.
const (
	invalidIndex    folder.Cause = "InvalidIndex"
	invalidArgument folder.Cause = "InvalidArgument"
)

//go:embed interfaces.xml
var interfaces string

func (d *daemon) export() (err error) {
	d.properties, err = prop.Export(d.conn, bus.Path, prop.Map{bus.Name: {
		"DaemonState":        {Value: "running", Emit: prop.EmitConst},
		"ConnectedPeerCount": {Value: uint32(0), Emit: prop.EmitTrue},
		"SyncEnabled":        {Value: d.sharing.enabled, Emit: prop.EmitTrue, Writable: true, Callback: d.switchSharing},
	}})
	node := strings.Replace(interfaces, "</node>", introspect.IntrospectDataString+prop.IntrospectDataString+"</node>", 1)
	return errors.Join(err,
		d.conn.Export(odinLink{d}, bus.Path, bus.Name),
		d.conn.Export(extension{d}, bus.Path, bus.Extension),
		d.conn.Export(introspect.Introspectable(node), bus.Path, "org.freedesktop.DBus.Introspectable"))
}

func (d *daemon) switchSharing(change *prop.Change) *dbus.Error {
	enabled := change.Value.(bool)
	err := d.sharing.setEnabled(enabled)
	if err != nil && !enabled {
		err = fmt.Errorf("sharing is off only until the daemon next starts: %w", err)
		go change.Props.SetMust(change.Iface, change.Name, false) // the property is locked until we return
	}
	return busError(err)
}

func (d *daemon) emit(signal string, values ...any) {
	_ = d.conn.Emit(bus.Path, signal, values...) // watch sees a bus that has closed
}

func busError(err error) *dbus.Error {
	if err == nil {
		return nil
	}
	cause := folder.CauseOf(err)
	if cause == folder.Interrupted {
		cause = folder.Unavailable
	}
	return dbus.NewError(bus.ErrorPrefix+string(cause), []any{messageOf(err)})
}

// messageOf returns an error as one printable line, since other hosts choose parts of it.
func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return device.Printable(strings.ReplaceAll(err.Error(), "\n", "; "))
}

// busText makes a file's name fit a D-Bus string.
func busText(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }

// toJSON encodes one of the daemon's own answers, which cannot fail.
func toJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSuffix(text.String(), "\n")
}

func asJSON[T any](value T, err error) (string, *dbus.Error) { return toJSON(value), busError(err) }

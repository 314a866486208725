// Package daemon is odl_tb5_daemon: it watches the cables, runs link tests and shares a folder, and
// offers all that on the session bus. docs/desktop.md describes it.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/godbus/dbus/v5/prop"
	"go.uber.org/zap"

	"odl/fabric"
	"odl/internal/desktop/bus"
	"odl/internal/desktop/config"
)

// Options are what the command chooses.
type Options struct {
	Version string
	// Root, unless empty, is a directory whose sys and run stand in for the system's.
	Root string
}

type daemon struct {
	Options
	// ctx ends when the daemon stops, and work holds what must end before the process does.
	ctx  context.Context
	work sync.WaitGroup

	conn       *dbus.Conn
	properties *prop.Properties
	log        *zap.SugaredLogger
	logLines   logLines

	cables  cables
	tests   tests
	sharing sharing
}

var errStopping = errors.New("the daemon is stopping")

// Run serves until ctx ends or the session bus closes.
func Run(ctx context.Context, options Options) error {
	if err := fabric.CheckSettings(); err != nil {
		return err
	}
	configPath, err := config.Path()
	if err != nil {
		return err
	}
	settings, err := config.Load(configPath)
	if err != nil {
		return err
	}
	d := &daemon{Options: options}
	d.log = d.logLines.newLogger()
	for _, name := range settings.Unknown {
		d.log.Warnf("%s: ignoring the unknown key %s", configPath, name)
	}
	if d.conn, err = dbus.ConnectSessionBus(); err != nil {
		return fmt.Errorf("connecting to the session bus: %w", err)
	}
	defer d.conn.Close()

	var stop context.CancelCauseFunc
	d.ctx, stop = context.WithCancelCause(context.Background())
	defer fabric.Shutdown()
	defer d.work.Wait()
	defer stop(errStopping)
	d.cables.daemon, d.tests.daemon, d.sharing.daemon = d, d, d
	if err := d.sharing.load(configPath, settings); err != nil {
		return err
	}
	if err := d.export(); err != nil {
		return err
	}
	if err := d.cables.look(); err != nil {
		return err
	}
	d.sharing.resume()
	// Calls come as soon as the name is ours, so it is taken last.
	reply, err := d.conn.RequestName(bus.Name, dbus.NameFlagDoNotQueue)
	if err != nil {
		return fmt.Errorf("taking the name %s: %w", bus.Name, err)
	}
	if reply != dbus.RequestNameReplyPrimaryOwner {
		return fmt.Errorf("another program has the name %s: is OdinLink's daemon running?", bus.Name)
	}
	d.log.Infof("running, with the key %s", d.sharing.identity.Key())
	return d.watch(ctx, settings.Interval)
}

// watch looks at the cables, and tells clients when the status has changed.
func (d *daemon) watch(ctx context.Context, interval time.Duration) error {
	var told bus.Status
	for ticks := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-d.conn.Context().Done():
			d.log.Info("the session bus has closed")
			return nil
		case <-ticks:
		}
		if err := d.cables.look(); err != nil {
			return err
		}
		if now := d.status(); !reflect.DeepEqual(now, told) {
			told = now
			d.emit(bus.Extension + ".StatusChanged")
		}
	}
}

func (d *daemon) status() (status bus.Status) {
	d.cables.describe(&status)
	d.sharing.describe(&status)
	return status
}

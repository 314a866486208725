package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"fyne.io/systray"
	"github.com/godbus/dbus/v5"

	"odl/internal/desktop/bus"
)

// tray follows the daemon. After start, only follow's goroutine touches it.
type tray struct {
	daemon bus.Client
	notes  notifier
	menu   menu
	clicks chan func()

	status   bus.Status
	noDaemon bool
	look     look
	// testID is the test that is running, and testStep says how far it is.
	testID, testStep string
}

func newTray(daemon bus.Client) *tray {
	t := &tray{daemon: daemon, notes: notifier{conn: daemon.Conn, ids: map[string]uint32{}}, clicks: make(chan func())}
	t.menu.clicks = t.clicks
	return t
}

// start has the bus start the daemon. Later calls do not, so that a daemon which the user stops stays so.
func (t *tray) start() {
	t.refresh()
	t.daemon.Flags = dbus.FlagNoAutoStart
}

func (t *tray) follow(ctx context.Context, signals <-chan *dbus.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case act := <-t.clicks:
			act()
		case signal, open := <-signals:
			if !open {
				return
			}
			t.hear(signal)
		}
		t.refresh()
	}
}

func (t *tray) hear(signal *dbus.Signal) {
	var id, text string
	var percent uint32
	var success bool
	switch member := strings.TrimPrefix(signal.Name, bus.Name+"."); {
	case member == "TestProgress" && dbus.Store(signal.Body, &id, &percent, &text) == nil:
		t.testID, t.testStep = id, fmt.Sprintf("%s, %d%%", text, percent)
	case member == "TestCompleted" && dbus.Store(signal.Body, &id, &success, &text) == nil:
		if id == t.testID {
			t.testID = ""
		}
		var result bus.TestResult
		if json.Unmarshal([]byte(text), &result) == nil {
			t.notes.show("test", map[bool]string{true: "Test finished", false: "Test did not finish"}[success], result.Summary)
		}
	case member == "SyncConflict" && dbus.Store(signal.Body, &id, &text) == nil:
		t.notes.show("conflict", "Two versions of a file", id+": "+text)
	}
}

func (t *tray) refresh() {
	status, err := bus.Ask[bus.Status](t.daemon, "GetStatus")
	if t.noDaemon = err != nil; t.noDaemon {
		t.testID = ""
	} else {
		t.notifyChanges(status)
	}
	t.status = status
	if now := t.chooseLook(); now != t.look {
		t.look = now
		systray.SetIcon(now.icon())
		systray.SetTooltip("odl: " + string(now))
	}
	t.menu.show(t.items())
}

func (t *tray) notifyChanges(now bus.Status) {
	find := func(list []bus.Cable, index int) (found bus.Cable) {
		if at := slices.IndexFunc(list, func(c bus.Cable) bool { return c.Index == index }); at >= 0 {
			found = list[at]
		}
		return found
	}
	for _, old := range t.status.Cables {
		if old.State == bus.Ready && find(now.Cables, old.Index).State != bus.Ready {
			t.notes.show(fmt.Sprint("cable ", old.Index), "Cable down", fmt.Sprintf("The cable to %s has dropped.", old.Peer))
		}
	}
	for _, cable := range now.Cables {
		if cable.Slow && !find(t.status.Cables, cable.Index).Slow {
			t.notes.show(fmt.Sprint("cable ", cable.Index), "Slow cable",
				fmt.Sprintf("The cable to %s trained at only %d Gb/s. Plug it in again, or run odl doctor.", cable.Peer, cable.Gbps))
		}
	}
	if now.Failure != "" && now.Failure != t.status.Failure {
		t.notes.show("folder", "Shared folder", now.Failure)
	}
}

func (t *tray) chooseLook() look {
	anyCable := func(test func(bus.Cable) bool) bool { return slices.ContainsFunc(t.status.Cables, test) }
	switch {
	case t.noDaemon, t.status.Problem != "", anyCable(func(c bus.Cable) bool { return c.State == bus.Broken || c.Slow }):
		return trouble
	case !anyCable(func(c bus.Cable) bool { return c.State == bus.Ready }):
		return disconnected
	case len(t.status.Transfers) > 0:
		return copying
	}
	return connected
}

func (t *tray) items() (items []item) {
	quit := item{label: "Quit", act: systray.Quit}
	if t.noDaemon {
		starter := bus.Client{Conn: t.daemon.Conn}
		return []item{{label: "The daemon is not running"}, {label: "Start it", act: t.caller(starter, "GetVersion")}, separator, quit}
	}
	for _, cable := range t.status.Cables {
		row := item{label: cable.String()}
		if cable.State == bus.Ready {
			for _, test := range [][2]string{{"Test latency", "latency"}, {"Test bandwidth", "bandwidth"}, {"Run all tests", "all"}} {
				row.inside = append(row.inside, item{label: test[0], act: t.caller(t.daemon, "RunTest", int32(cable.Index), test[1])})
			}
		}
		items = append(items, row)
	}
	if items == nil {
		items = []item{{label: "No cable"}}
	}
	for _, host := range t.status.Farther {
		items = append(items, item{label: host + ": through other hosts"})
	}
	if t.status.Problem != "" {
		items = append(items, item{label: t.status.Problem})
	}
	if t.testID != "" {
		items = append(items, item{label: "Cancel the test (" + t.testStep + ")", act: t.caller(t.daemon, "CancelTest", t.testID)})
	}
	items = append(items, separator,
		item{label: "Share the folder", checkbox: true, checked: t.status.Enabled, act: t.caller(t.daemon, "SetSyncEnabled", !t.status.Enabled)})
	if t.status.Enabled {
		items = append(items, item{label: "Open " + t.status.Folder, act: t.openFolder})
	}
	for _, transfer := range t.status.Transfers {
		items = append(items, item{label: transfer.String()})
	}
	return append(items, separator, quit)
}

// caller returns an action that calls a method of OdinLink's interface.
func (t *tray) caller(daemon bus.Client, method string, args ...any) func() {
	return func() { t.report(daemon.Call(bus.Name+"."+method, args...).Err) }
}

func (t *tray) report(err error) {
	if err != nil {
		t.notes.show("error", "That did not work", err.Error())
	}
}

// openFolder does not wait, since xdg-open may last as long as the file manager.
func (t *tray) openFolder() {
	opener := exec.Command("xdg-open", t.status.Folder)
	go func() {
		if err := opener.Run(); err != nil {
			t.clicks <- func() { t.report(fmt.Errorf("opening the folder with xdg-open: %w", err)) }
		}
	}()
}

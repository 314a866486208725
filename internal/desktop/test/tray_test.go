package test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/godbus/dbus/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/desktop/bus"
	"odl/internal/testrun"
)

// tray reads and clicks a running tray as a panel does.
type tray struct {
	*host
	process *testrun.Process
}

// startTray gives the tray an xdg-open that writes its argument to ~/opened.
func (h *host) startTray() tray {
	write(h.t, h.home+"/bin/xdg-open", "#!/bin/sh\nprintf %s \"$1\" >\"$HOME/opened\"\n")
	require.NoError(h.t, os.Chmod(h.home+"/bin/xdg-open", 0o755))
	write(h.t, h.home+"/opened", "")
	return tray{h, h.spawn(testrun.Built(h.t, "bin/odl_tb5_tray"))}
}

// ask returns an error's text too, since the tray may not be on the bus yet.
func (r tray) ask(path, method string, args ...string) string {
	name := fmt.Sprintf("org.kde.StatusNotifierItem-%d-1", r.process.Pid())
	return r.spawn(append([]string{
		testrun.Tool(r.t, "gdbus"), "call", "--session", "--dest", name, "--object-path", path, "--method", method, "--",
	}, args...)...).Wait().Output
}

func (r tray) awaitLook(look string) {
	r.t.Helper()
	await(r.t, "the tooltip "+look, func() bool {
		tip := r.ask("/StatusNotifierItem", "org.freedesktop.DBus.Properties.Get", "org.kde.StatusNotifierItem", "ToolTip")
		return strings.Contains(tip, "odl: "+look)
	})
}

// awaitLine returns the id of the menu's first line that starts with a label.
func (r tray) awaitLine(label string) (id string) {
	r.t.Helper()
	line := regexp.MustCompile(`\((\d+), \{[^}]*'label': <'` + regexp.QuoteMeta(label))
	await(r.t, "the menu's line "+label, func() bool {
		match := line.FindStringSubmatch(r.ask("/StatusNotifierItem/menu", "com.canonical.dbusmenu.GetLayout", "0", "-1", "[]"))
		if match != nil {
			id = match[1]
		}
		return match != nil
	})
	return id
}

func (r tray) click(label string) {
	r.t.Helper()
	r.ask("/StatusNotifierItem/menu", "com.canonical.dbusmenu.Event", r.awaitLine(label), "clicked", "<0>", "0")
}

func (r tray) awaitOpened() {
	r.t.Helper()
	await(r.t, "xdg-open", func() bool { return read(r.t, r.home+"/opened") == r.folder })
}

// notifications stands in for a desktop's notification server.
type notifications struct {
	mu    sync.Mutex
	shown []string
}

func (h *host) serveNotifications() *notifications {
	conn, err := dbus.Connect(h.busAddress)
	require.NoError(h.t, err)
	h.t.Cleanup(func() { assert.NoError(h.t, conn.Close()) })
	const name = "org.freedesktop.Notifications"
	server := new(notifications)
	require.NoError(h.t, conn.Export(server, "/org/freedesktop/Notifications", name))
	_, err = conn.RequestName(name, dbus.NameFlagDoNotQueue)
	require.NoError(h.t, err)
	return server
}

func (n *notifications) GetCapabilities() ([]string, *dbus.Error) {
	return []string{"body", "body-markup"}, nil
}

func (n *notifications) Notify(_ string, _ uint32, _, title, body string, _ []string, _ map[string]dbus.Variant, _ int32) (uint32, *dbus.Error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.shown = append(n.shown, title+": "+body)
	return uint32(len(n.shown)), nil
}

func (n *notifications) await(t *testing.T, start string) {
	t.Helper()
	await(t, "the notification "+start, func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return slices.ContainsFunc(n.shown, func(text string) bool { return strings.HasPrefix(text, start) })
	})
}

func TestTheTrayFollowsTheDaemon(t *testing.T) {
	a, b := newHosts(t, "")
	a.plug(0, "peer_name="+b.name)
	b.plug(0, "peer_name="+a.name)
	notes := a.serveNotifications()
	tray := a.startTray()
	tray.awaitLine("The daemon is not running")
	tray.awaitLook("needs attention")
	second := a.spawn(testrun.Built(t, "bin/odl_tb5_tray")).Wait()
	assert.Contains(t, second.Output, "running already")

	join(a, b)
	tray.awaitLook("connected")
	tray.awaitLine(b.name + ": ready, 40 Gb/s")
	tray.click("Test latency")
	notes.await(t, "Test finished: latency 64B: ")
	tray.click("Test bandwidth")
	tray.click("Cancel the test")
	notes.await(t, "Test did not finish: ")

	tray.click("Open ")
	tray.awaitOpened()
	write(t, a.folder+"/<b>", "ours")
	write(t, b.folder+"/<b>", "theirs")
	a.command("fetch", "<b>")
	notes.await(t, "Two versions of a file: &lt;b&gt;: kept both")
	tray.click("Share the folder")
	await(t, "sharing to stop", func() bool { return !a.status().Enabled })

	a.plug(0, "state=unplugged")
	notes.await(t, "Cable down: The cable to "+b.name)
	tray.awaitLook("disconnected")
	a.plug(0, "lanes=1 state=up")
	notes.await(t, "Slow cable: The cable to "+b.name+" trained at only 20 Gb/s")
	tray.awaitLook("needs attention")

	a.stop()
	a.stats.RequireBytes("sim", 10000*64)
	tray.awaitLine("The daemon is not running")
	a.offerService(testrun.Built(t, "share/dbus-1/services/"+bus.Name+".service"))
	tray.click("Start it")
	tray.awaitLook("connected")
	tray.click("Quit")
	tray.process.Succeed()
}

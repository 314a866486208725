// Package test drives the built daemon and tray with stock D-Bus clients, on private buses.
package test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/internal/desktop/bus"
	"odl/internal/testrun"
)

// lifetime bounds each process, and patience each wait.
const lifetime = 20 * time.Minute

var patience = 2 * time.Minute

// busConfig starts only the services of one directory.
const busConfig = `<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen><servicedir>%s</servicedir>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy></busconfig>`

// host is a pretend host with a home directory and a session bus of its own.
type host struct {
	t                  testing.TB
	name, home, folder string
	busAddress         string
	env                []string
	// wrapper goes before the daemon's name, and flags after it.
	wrapper, flags []string
	stats          testrun.Stats
	daemon         *testrun.Process
	// called holds the methods that stock clients have called.
	called []string
}

// newName returns a name that other tests on this machine are unlikely to have.
func newName() string { return "h" + strings.ToLower(rand.Text()[:6]) }

func newHost(t testing.TB, name string, env ...string) *host {
	h := &host{t: t, name: name, home: t.TempDir(), stats: testrun.NewStats(t)}
	h.folder = filepath.Join(h.home, "Shared")
	h.env = append([]string{
		"HOME=" + h.home, "XDG_CONFIG_HOME=" + h.home + "/.config", "XDG_STATE_HOME=" + h.home + "/.local/state",
		"XDG_CACHE_HOME=" + h.home + "/.cache", "XDG_DATA_HOME=" + h.home + "/.local/share", "LC_ALL=C.UTF-8",
		"PATH=" + h.home + "/bin:" + testrun.Built(t, "bin") + ":" + os.Getenv("PATH"),
		"ODL_LINK=sim", "ODL_SIM_HOST=" + name, h.stats.Env(), "DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + h.home + "/no-system-bus",
	}, env...)
	write(t, h.configPath(), "# mine\n[monitor]\ninterval_ms=50\n")
	write(t, h.home+"/bus.conf", fmt.Sprintf(busConfig, h.home+"/services"))
	require.NoError(t, os.Mkdir(h.home+"/services", 0o755))
	sessionBus := h.spawn(testrun.Tool(t, "dbus-daemon"), "--nofork", "--print-address", "--config-file", h.home+"/bus.conf")
	sessionBus.WaitFor("guid=")
	output := sessionBus.Output()
	h.busAddress = strings.Fields(output[strings.Index(output, "unix:"):])[0]
	h.env = append(h.env, "DBUS_SESSION_BUS_ADDRESS="+h.busAddress)
	return h
}

// offerService lets the host's bus start the service of an activation file.
func (h *host) offerService(path string) {
	write(h.t, h.home+"/services/"+filepath.Base(path), read(h.t, path))
}

// newHosts returns two hosts on one software cable, whose settings follow its ends.
func newHosts(t testing.TB, cable string, env ...string) (a, b *host) {
	first, second := newName(), newName()
	env = append(env, "ODL_SIM_CABLES="+first+"-"+second+cable)
	return newHost(t, first, env...), newHost(t, second, env...)
}

// join starts two daemons, pairs them and shares their folders.
func join(a, b *host) {
	a.start()
	b.start()
	a.command("pair", b.name, b.command("key"))
	b.command("pair", a.name, a.command("key"))
	a.command("share", a.folder)
	b.command("share", b.folder)
}

func (h *host) configPath() string { return h.home + "/.config/odl_tb5/daemon.conf" }

func (h *host) spawn(args ...string) *testrun.Process {
	return testrun.Start(h.t, testrun.Command{Args: args, Env: h.env, Deadline: lifetime})
}

func (h *host) program() string { return testrun.Built(h.t, "bin/odl_tb5_daemon") }

func (h *host) start() {
	h.t.Helper()
	h.daemon = h.spawn(slices.Concat(h.wrapper, []string{h.program(), "--foreground"}, h.flags)...)
	h.daemon.WaitFor("running, with the key")
}

func (h *host) stop() {
	h.t.Helper()
	h.daemon.Signal(syscall.SIGTERM)
	h.daemon.Succeed()
}

func (h *host) kill() {
	h.daemon.Signal(syscall.SIGKILL)
	h.daemon.Wait()
}

// command runs a subcommand that must succeed.
func (h *host) command(args ...string) string {
	h.t.Helper()
	return strings.TrimSpace(h.spawn(append([]string{h.program()}, args...)...).Succeed().Output)
}

// refused runs a subcommand that must fail with a message.
func (h *host) refused(message string, args ...string) {
	h.t.Helper()
	result := h.spawn(append([]string{h.program()}, args...)...).Wait()
	require.Equal(h.t, 1, result.Code, result.Output)
	require.Contains(h.t, result.Output, message)
}

func fullName(method string) string {
	if strings.Contains(method, ".") {
		return method
	}
	return bus.Name + "." + method
}

// gdbus starts a call. Its arguments and its output are in GVariant's notation.
func (h *host) gdbus(method string, args ...string) *testrun.Process {
	h.called = append(h.called, fullName(method))
	return h.spawn(append([]string{
		testrun.Tool(h.t, "gdbus"), "call", "--session", "--timeout", "600", "--dest", bus.Name, "--object-path", bus.Path,
		"--method", fullName(method), "--",
	}, args...)...)
}

func (h *host) call(method string, args ...string) string {
	h.t.Helper()
	return strings.TrimSpace(h.gdbus(method, args...).Succeed().Output)
}

// fails makes a call that must give one of the daemon's errors, and returns what gdbus printed.
func (h *host) fails(cause, method string, args ...string) string {
	h.t.Helper()
	output := h.gdbus(method, args...).Wait().Output
	require.Contains(h.t, output, bus.ErrorPrefix+cause+":", "%s%q", method, args)
	return output
}

// text calls a method that returns one string, through dbus-send, which prints it as it is.
func (h *host) text(method string, args ...string) string {
	h.t.Helper()
	h.called = append(h.called, fullName(method))
	return strings.TrimSpace(h.spawn(append([]string{
		testrun.Tool(h.t, "dbus-send"), "--session", "--print-reply=literal", "--dest=" + bus.Name, bus.Path, fullName(method),
	}, args...)...).Succeed().Output)
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func (h *host) status() bus.Status {
	h.t.Helper()
	return decode[bus.Status](h.t, h.text(bus.Extension+".GetStatus"))
}

func (h *host) property(name string) string {
	h.t.Helper()
	return h.call("org.freedesktop.DBus.Properties.Get", bus.Name, name)
}

// signals prints the daemon's signals from now on.
func (h *host) signals() *testrun.Process {
	monitor := h.spawn(testrun.Tool(h.t, "gdbus"), "monitor", "--session", "--dest", bus.Name)
	monitor.WaitFor("is owned by")
	return monitor
}

// plug writes a device into a stand-in for sysfs, which the daemon reads if it starts afterwards.
func (h *host) plug(index int, settings string) {
	root := h.home + "/root"
	h.flags = []string{"--root", root}
	dir, staged := fmt.Sprintf("%s/sys/class/odl_tb5/odl_tb5_%d", root, index), h.t.TempDir()
	_, err := os.Stat(dir)
	isNew := err != nil
	if isNew {
		settings = `state=up reason=none loopback=0 host=0x00010001 peer_host=0x00020002 uuid=ours peer_uuid=theirs peer_name=
			peer_vendor=Linux version=1 peer_version=1 lane_gbps=20 lanes=2 rails=1 ports=0 statistics/tx_bytes=0 ` + settings
	}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		write(h.t, filepath.Join(staged, name), value+"\n")
		if !isNew {
			require.NoError(h.t, os.Rename(filepath.Join(staged, name), filepath.Join(dir, name)))
		}
	}
	if isNew {
		require.NoError(h.t, os.MkdirAll(filepath.Dir(dir), 0o755))
		require.NoError(h.t, os.Rename(staged, dir))
	}
}

func write(t testing.TB, path, contents string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o644))
}

func read(t testing.TB, path string) string {
	t.Helper()
	contents, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(contents)
}

// await polls on the test's own goroutine, so that the condition may fail the test.
func await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "still waiting for %s", what)
	}
}

func awaitOutput(t testing.TB, p *testrun.Process, text string) {
	t.Helper()
	await(t, text, func() bool { return strings.Contains(p.Output(), text) })
}

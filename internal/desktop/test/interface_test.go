package test

import (
	"encoding/xml"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/godbus/dbus/v5/introspect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/cluster"
	"odl/internal/desktop/bus"
	"odl/internal/linktest"
	"odl/internal/testrun"
)

// TestEveryMethod fails if the daemon describes a method or a signal that the steps have not met.
func TestEveryMethod(t *testing.T) {
	a, b := newHosts(t, "")
	a.plug(0, "peer_name="+b.name)
	b.plug(0, "peer_name="+a.name)
	write(t, b.home+"/root/sys/class/drm/card0/device/vendor", "0x1002\n")
	write(t, b.home+"/root/sys/class/drm/card0/device/device", "0x1586\n")
	write(t, b.home+"/root/sys/class/drm/card0/device/mem_info_vram_total", "1073741824\n")
	write(t, b.home+"/root/sys/class/drm/card0/device/mem_info_vram_used", "3145728\n")
	a.start()
	b.start()
	signals := a.signals()

	checkDevices(t, a, b, signals)
	checkLinkTests(t, a, signals)
	checkSettings(t, a, b, signals)
	checkFiles(t, a, b, signals)
	checkExtension(t, a, b)
	checkReports(t, a)

	var node introspect.Node
	described := a.spawn(testrun.Tool(t, "gdbus"), "introspect", "--session", "--xml", "--dest", bus.Name, "--object-path", bus.Path)
	require.NoError(t, xml.Unmarshal([]byte(described.Succeed().Stdout), &node))
	require.Len(t, node.Interfaces, 4)
	require.Len(t, node.Interfaces[0].Methods, 20)
	for _, offered := range node.Interfaces[:2] {
		for _, method := range offered.Methods {
			assert.Contains(t, a.called, offered.Name+"."+method.Name)
		}
		for _, signal := range offered.Signals {
			assert.Contains(t, signals.Output(), offered.Name+"."+signal.Name+" (")
		}
	}
	b.stop()
	id := startTest(a, "latency")
	awaitOutput(t, signals, fmt.Sprintf("TestCompleted ('%s', false,", id))
	assert.Contains(t, a.call("GetTestStatus", "'"+id+"'"), "'failed'")
	assert.Contains(t, a.text("GetTestResult", "string:"+id), "start odl_tb5_daemon there")
	a.fails("Unavailable", "FetchFile", "'theirs'")
	a.stop()
	a.stats.RequireBytes("sim", 10000*64)
	b.stats.RequireBytes("sim", 10000*64)
}

func checkDevices(t *testing.T, a, b *host, signals *testrun.Process) {
	assert.Equal(t, "(<'running'>,)", a.property("DaemonState"))
	assert.Equal(t, "(<uint32 1>,)", a.property("ConnectedPeerCount"))
	assert.Equal(t, fmt.Sprintf("('theirs', uint32 20, uint32 2, 'ready', 'Linux', '%s')", b.name), a.call("GetPeerInfo", "0"))
	a.fails("InvalidIndex", "GetPeerInfo", "-1")

	a.plug(3, "state=connecting")
	awaitOutput(t, signals, "DeviceAdded (3, 'Unknown')")
	assert.Equal(t, fmt.Sprintf("([(0, 'ready', '%s'), (3, 'handshake', 'Unknown')],)", b.name), a.call("GetDevices"))
	a.fails("Unavailable", "RunTest", "3", "'latency'")
	a.plug(3, "reason=no-path state=failed")
	awaitOutput(t, signals, "PeerStateChanged (3, 'error')")
	assert.Contains(t, a.command("status"), "Unknown: error, no-path")
	a.plug(3, "peer_name=far\x1b\xff lanes=1 state=up")
	awaitOutput(t, signals, "{'ConnectedPeerCount': <uint32 2>}")
	assert.Contains(t, a.command("status"), "far\uFFFD: ready, 20 Gb/s, slower than usual")
	require.NoError(t, os.Rename(a.home+"/root/sys/class/odl_tb5/odl_tb5_3", a.home+"/gone"))
	awaitOutput(t, signals, "DeviceRemoved (3,)")

	odld, err := cluster.Listen(a.home+"/root", 0)
	require.NoError(t, err)
	defer odld.Close()
	go func() {
		assert.NoError(t, cluster.Serve(odld, func() cluster.Map {
			return cluster.Map{
				Version: cluster.Version,
				Hosts:   []cluster.Host{{Name: "a", State: cluster.Up, Self: true}, {Name: "b", State: cluster.Up}, {Name: "c", State: cluster.Up}},
				Cables:  []cluster.Cable{{Ends: [2]cluster.End{{Host: "b"}, {Host: "a"}}}, {Ends: [2]cluster.End{{Host: "b"}, {Host: "c"}}}},
			}
		}))
	}()
	await(t, "the cluster's hosts", func() bool { return a.status().Farther != nil })
	assert.Equal(t, []string{"c"}, a.status().Farther)
}

func startTest(h *host, name string) string {
	return h.text("RunTest", "int32:0", "string:"+name)
}

func checkLinkTests(t *testing.T, a *host, signals *testrun.Process) {
	a.fails("InvalidIndex", "RunTest", "7", "'latency'")
	a.fails("InvalidArgument", "RunTest", "0", "'compress'")
	for _, method := range []string{"CancelTest", "GetTestStatus", "GetTestResult"} {
		a.fails("NotFound", method, "'none'")
	}

	long := startTest(a, "bandwidth")
	awaitOutput(t, signals, fmt.Sprintf("TestProgress ('%s', uint32 1, 'bandwidth 4KiB')", long))
	for _, name := range []string{"all", "mimo", "jitter", "latency_load", "latency_under_load"} {
		id := "'" + startTest(a, name) + "'"
		assert.Equal(t, "('queued', uint32 0, '')", a.call("GetTestStatus", id))
		assert.Equal(t, "(true,)", a.call("CancelTest", id))
		awaitOutput(t, signals, "TestCompleted ("+id+", false,")
	}
	short := startTest(a, " Latency")
	assert.Regexp(t, `^\('running', uint32 \d+, 'bandwidth \w+'\)$`, a.call("GetTestStatus", "'"+long+"'"))
	a.fails("Unavailable", "GetTestResult", "'"+long+"'")
	assert.Equal(t, "(true,)", a.call("CancelTest", "'"+long+"'"))

	awaitOutput(t, signals, fmt.Sprintf("TestCompleted ('%s', true,", short))
	assert.Contains(t, a.call("GetTestStatus", "'"+long+"'"), "'cancelled'")
	assert.Equal(t, "('completed', uint32 100, '')", a.call("GetTestStatus", "'"+short+"'"))
	assert.Equal(t, "(false,)", a.call("CancelTest", "'"+short+"'"))
	result := decode[struct {
		bus.TestResult
		Results []linktest.Result
	}](t, a.text("GetTestResult", "string:"+short))
	assert.True(t, result.Success)
	assert.Contains(t, result.Output, "latency: round trips")
	require.Len(t, result.Results, 1)
	assert.Equal(t, []any{"sim", uint64(10000)}, []any{result.Results[0].Link, result.Results[0].Messages})
}

func checkSettings(t *testing.T, a, b *host, signals *testrun.Process) {
	assert.Equal(t, "('"+a.home+"/OdinLink-Shared',)", a.call("GetSyncFolder"))
	assert.NoDirExists(t, a.home+"/OdinLink-Shared")
	assert.Equal(t, "(false, uint32 0, uint64 0, 'never')", a.call("GetSyncStatus"))
	a.fails("Unavailable", "ListFiles", "''")
	for _, bad := range []string{"''", "'relative'", "'~'", "'/'", "'~/.local'", "'~/.config/odl_tb5'"} {
		a.fails("InvalidPath", "SetSyncFolder", bad)
	}
	assert.Equal(t, "(true,)", a.call("SetSyncFolder", "'~/Shared/'"))
	assert.Equal(t, "('"+a.folder+"',)", a.call("GetSyncFolder"))

	a.call("org.freedesktop.DBus.Properties.Set", bus.Name, "SyncEnabled", "<true>")
	assert.Contains(t, a.call("GetSyncStatus"), "(true,")
	assert.Equal(t, "()", a.call("SetSyncEnabled", "false"))
	awaitOutput(t, signals, "{'SyncEnabled': <false>}")
	a.call("SetSyncEnabled", "true")
	assert.Equal(t, "(<true>,)", a.property("SyncEnabled"))
	assert.Equal(t, "[]", a.text("ListFiles", "string:"))
	assert.Contains(t, read(t, a.configPath()), "# mine")

	a.fails("Unavailable", "GetPeerSystemInfo", "0")
	a.fails("InvalidArgument", bus.Extension+".Pair", "'"+b.name+"'", "'short'")
	a.call(bus.Extension+".Pair", "'"+strings.ToUpper(b.name)+"'", "'"+strings.ToLower(b.status().Key)+"'")
	b.command("pair", a.name, a.command("key"))
	b.command("share", b.folder)
	assert.Regexp(t, `^\(\[\('.*', uint32 \d+, uint32 [1-9].*\[\('PCI 1002:1586', uint32 1024, uint32 3\)\]\)$`, a.call("GetPeerSystemInfo", "0"))
	a.fails("InvalidIndex", "GetPeerSystemInfo", "9")
}

func checkFiles(t *testing.T, a, b *host, signals *testrun.Process) {
	write(t, a.folder+"/ours", "1")
	write(t, b.folder+"/theirs", "22")
	write(t, a.folder+"/dir/notes.txt", "our notes")
	write(t, b.folder+"/dir/notes.txt", "his notes")
	locations := func() (list []string) {
		for _, file := range decode[[]map[string]any](t, a.text("ListFiles", "string:/")) {
			assert.Greater(t, file["mtime"], 1e18)
			list = append(list, fmt.Sprint(file["path"], " ", file["location"], " ", file["is_dir"], " ", file["size"]))
		}
		return list
	}
	assert.Equal(t, []string{"dir both true 0", "ours local false 1", "theirs remote false 2"}, locations())
	a.fails("NotFound", "ListFiles", "'missing'")
	a.fails("NotFound", "FetchFile", "'ours'")
	a.fails("NotFound", "TransferFile", "'theirs'")
	a.fails("OnlyCopy", "RemoveLocalCopy", "'ours'")
	a.fails("OnlyCopy", "RemoveFromPeer", "'theirs'")
	a.fails("OnlyCopy", "RemoveLocalCopy", "'dir/notes.txt'")
	a.fails("OnlyCopy", "RemoveFromPeer", "'dir/notes.txt'")

	assert.Equal(t, "(true,)", a.call("FetchFile", "'theirs'"))
	awaitOutput(t, signals, "SyncFileTransferred ('theirs', 'fetched', uint64 2)")
	assert.Equal(t, "(true,)", a.call("TransferFile", "'ours'"))
	awaitOutput(t, signals, "SyncFileTransferred ('ours', 'transferred', uint64 1)")
	assert.Equal(t, []string{"dir both true 0", "ours both false 1", "theirs both false 2"}, locations())
	assert.Regexp(t, `^\(true, uint32 0, uint64 3, '\d{4}-`, a.call("GetSyncStatus"))
	assert.Equal(t, "(true,)", a.call("RemoveLocalCopy", "'ours'"))
	assert.Equal(t, "(true,)", a.call("RemoveFromPeer", "'theirs'"))
	assert.Equal(t, []string{"dir both true 0", "ours remote false 1", "theirs local false 2"}, locations())
	assert.Equal(t, "1 22", read(t, b.folder+"/ours")+" "+read(t, a.folder+"/theirs"))

	a.call("FetchFile", "'dir/notes.txt'")
	awaitOutput(t, signals, "SyncConflict ('dir/notes.txt', 'kept both; the one that arrived is dir/notes (conflict ")
	files := decode[[]bus.File](t, a.text("ListFiles", "string:dir"))
	require.Len(t, files, 2)
	assert.Equal(t, "his notes", read(t, a.folder+"/"+files[0].Path))
	assert.Equal(t, "our notes", read(t, a.folder+"/dir/notes.txt"))
}

func checkExtension(t *testing.T, a, b *host) {
	const prefix = bus.Extension + "."
	peer := "string:" + b.name
	write(t, a.folder+"/more/one", "one")
	write(t, b.folder+"/more/two", "two")
	assert.Contains(t, a.text(prefix+"List", peer, "string:more"), `"path":"more/two","location":"remote"`)
	assert.JSONEq(t, `{"copied":1,"bytes":3,"conflicts":0,"present":0,"skipped":0}`, a.text(prefix+"Fetch", peer, "string:more"))
	assert.JSONEq(t, `{"copied":1,"bytes":3,"conflicts":0,"present":1,"skipped":0}`, a.text(prefix+"Push", peer, "string:"+a.folder+"/more"))
	assert.Equal(t, snapshot(t, a.folder+"/more"), snapshot(t, b.folder+"/more"))
	a.call(prefix+"Remove", "''", "'more/one'", "true")
	assert.NoFileExists(t, b.folder+"/more/one")
	a.fails("Unavailable", prefix+"Fetch", "'stranger'", "'more'")
	assert.Equal(t, "(uint32 0,)", a.call(prefix+"Cancel"))
	a.fails("NotFound", prefix+"Unpair", "'stranger'")
	key := b.command("key")
	a.call(prefix+"Unpair", "'"+b.name+"'")
	assert.Empty(t, a.status().Paired)
	a.command("pair", b.name, key)
}

func checkReports(t *testing.T, a *host) {
	assert.Equal(t, a.command("--version"), "odl_tb5_daemon version "+a.text("GetVersion"))
	assert.Regexp(t, `^\(\[\('.*', uint32 \d+, uint32 [1-9].*\], uint32 [1-9]\d+, uint32 \d+, @a\(suu\) \[\]\)$`, a.call("GetLocalSystemInfo"))
	assert.Contains(t, a.text("GetRecentLogs", "uint32:0"), "running, with the key")
	assert.NotContains(t, a.text("GetRecentLogs", "uint32:1"), "running, with the key")

	// The daemon that has just run a test stands in for a job, once it has the plugin among its libraries.
	job := newHost(t, newName(), "LD_PRELOAD="+testrun.Built(t, "lib/libnccl-net-ODL_TB5.so"))
	job.start()
	signals := job.signals()
	awaitOutput(t, signals, fmt.Sprintf("TestCompleted ('%s', true,", startTest(job, "latency")))
	stats := decode[map[string]any](t, a.text("GetRcclStats"))
	assert.Equal(t, true, stats["active"])
	for name, least := range map[string]float64{"tx_bytes": 640000, "rx_bytes": 640000, "tx_ops": 10000, "rx_ops": 10000, "uptime_sec": 0} {
		assert.GreaterOrEqual(t, stats[name], least, name)
	}
	job.stop()
	assert.NotEqual(t, stats, decode[map[string]any](t, a.text("GetRcclStats")))
}

func TestTheBusStartsTheDaemon(t *testing.T) {
	h := newHost(t, newName())
	none := h.spawn(h.program(), "status").Wait()
	assert.Equal(t, 3, none.Code, none.Output)

	h.offerService(testrun.Built(t, "share/dbus-1/services/"+bus.Name+".service"))
	assert.Equal(t, "([(0, 'ready', '(loopback)')],)", h.call("GetDevices"))
	h.refused("running already")
}

func TestWithNoCableItWaits(t *testing.T) {
	h := newHost(t, "", "ODL_LINK=auto")
	h.flags = []string{"--root", t.TempDir()}
	h.start()
	assert.Equal(t, "(@a(iss) [],)", h.call("GetDevices"))
	h.command("pair", "other", "0000-0000-0000-0000-0000-0000")
	h.command("share")
	h.refused("this host has no cable", "fetch", ".")
	h.stop()
	assert.Empty(t, h.stats.Totals().Links)
}

func TestWhatItCannotReadStopsItAndIsKept(t *testing.T) {
	for path, cases := range map[string][][2]string{
		".config/odl_tb5/daemon.conf":  {{"[sync]\nenabled = maybe\n", `[sync] enabled: "maybe" is neither true nor false`}},
		".local/state/odl_tb5/key.pem": {{"", "key.pem is damaged"}},
		".local/state/odl_tb5/state.json": {
			{`{"version": 2, "state": {}}`, "has format version 2"},
			{`{"version": 1, "state": {"transfers": [{"path": ".."}]}}`, "state.json is damaged"},
		},
	} {
		for _, c := range cases {
			h := newHost(t, newName())
			write(t, h.home+"/"+path, c[0])
			h.refused(c[1])
			assert.Equal(t, c[0], read(t, h.home+"/"+path))
		}
	}
}

func TestStateOfVersion1(t *testing.T) {
	a, b := newHosts(t, "")
	join(a, b)
	key, theirs := a.command("key"), b.command("key")
	a.stop()
	write(t, b.folder+"/a b", "left over")
	write(t, a.home+"/.local/state/odl_tb5/state.json", fmt.Sprintf(`{"version": 1, "state": {
		"paired": [{"host": %[1]q, "key": %[2]q}],
		"transfers": [{"folder": %[3]q, "host": %[1]q, "path": "a%%20b", "push": false}],
		"last_moved": "2026-01-02T03:04:05Z"}}`, b.name, theirs, a.folder))
	a.start()
	await(t, "the stored transfer", func() bool { return len(a.status().Transfers) == 0 })
	assert.Equal(t, "left over", read(t, a.folder+"/a b"))
	assert.Equal(t, key, a.command("key"))
	info, err := os.Stat(a.home + "/.local/state/odl_tb5/key.pem")
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode())
	a.stop()
	a.stats.RequireBytes("sim", 9)
}

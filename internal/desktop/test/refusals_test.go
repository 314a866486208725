package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"odl/internal/testrun"
)

func TestOnlyPairedHostsAreServed(t *testing.T) {
	a, b := newHosts(t, "")
	write(t, b.folder+"/secret", "for a")
	a.start()
	b.start()
	a.command("share", a.folder)
	b.command("share", b.folder)
	a.refused("no host is paired", "fetch", "secret")
	a.refused("own key", "pair", b.name, a.command("key"))

	a.command("pair", b.name, "0000 0000 0000 0000 0000 0000")
	a.refused("shows the key "+b.command("key"), "fetch", "secret")
	a.command("pair", b.name, b.command("key"))
	for _, action := range []string{"list", "fetch", "push", "remove"} {
		a.refused("has not paired with this host", action, ".")
	}
	a.fails("Unavailable", "GetPeerSystemInfo", "0")

	b.command("pair", a.name, a.command("key"))
	b.command("unshare")
	a.refused(b.name+": no folder is shared", "fetch", "secret")
	assert.NoFileExists(t, a.folder+"/secret")
	b.command("share")
	assert.Equal(t, "secret: 1 copied (5B)", a.command("fetch", "secret"))
	assert.Equal(t, "for a", read(t, a.folder+"/secret"))
	a.stop()
	a.stats.RequireBytes("sim", 5)
}

func TestATransferEndsWhenEitherUserSaysSo(t *testing.T) {
	const size = 32 << 20
	a, b := newHosts(t, ":rate=40Mbps")
	writeRandom(t, b.folder+"/large", size)
	join(a, b)
	key := a.command("key")
	interrupt := func(message string, act func()) {
		before := bytesIn(a.folder)
		fetch := a.spawn(a.program(), "fetch", "large")
		await(t, "more bytes", func() bool { return bytesIn(a.folder) > before })
		act()
		assert.Contains(t, fetch.Wait().Output, message)
		assert.NoFileExists(t, a.folder+"/large")
	}
	interrupt("cancelled", func() { assert.Equal(t, "1 cancelled", a.command("cancel")) })
	interrupt("has not paired", func() { b.command("unpair", a.name) })
	b.command("pair", a.name, key)
	interrupt("no folder is shared", func() { b.command("unshare") })
	b.command("share")
	interrupt("resumes the transfer when it next starts", a.stop)
	a.start()
	await(t, "the transfer", func() bool { return len(a.status().Transfers) == 0 })
	assert.Equal(t, snapshot(t, b.folder), snapshot(t, a.folder))
	a.stop()
	a.stats.RequireBytes("sim", size)
}

func TestNoPathOrLinkLeadsOut(t *testing.T) {
	a, b := newHosts(t, "")
	outside := t.TempDir()
	write(t, outside+"/secret", "secret")
	for _, h := range []*host{a, b} {
		write(t, h.home+"/secret", "secret")
		write(t, h.folder+"/dir/file", "file")
		require.NoError(t, os.Symlink(outside, h.folder+"/out"))
		require.NoError(t, os.Symlink("../secret", h.folder+"/link"))
		require.NoError(t, unix.Mkfifo(h.folder+"/pipe", 0o644))
	}
	// Each host has a real directory and a file where the other has links.
	for name, ends := range map[string][2]*host{"to-b": {a, b}, "to-a": {b, a}} {
		write(t, ends[0].folder+"/"+name+"/secret", "overwritten")
		write(t, ends[0].folder+"/"+name+".txt", "overwritten")
		require.NoError(t, os.Symlink(outside, ends[1].folder+"/"+name))
		require.NoError(t, os.Symlink(outside+"/secret", ends[1].folder+"/"+name+".txt"))
	}
	join(a, b)
	everything := func() []any { return []any{snapshot(t, a.folder), snapshot(t, b.folder), snapshot(t, outside)} }
	before := everything()

	for _, path := range []string{
		"..", "../secret", "dir/../../secret", outside + "/secret", a.folder + "/../secret", "out", "out/secret", "link", "pipe",
		partsDir, "dir/" + strings.ToUpper(partsDir) + "/x", "dir/file/below", strings.Repeat("n", 256), strings.Repeat("n/", 3000),
	} {
		for _, method := range []string{"ListFiles", "FetchFile", "TransferFile", "RemoveLocalCopy", "RemoveFromPeer"} {
			a.fails("InvalidPath", method, "'"+path+"'")
		}
	}
	a.fails("InvalidPath", "TransferFile", "'to-b/secret'")
	a.fails("InvalidPath", "FetchFile", "'to-a'")
	a.fails("InvalidPath", "RemoveLocalCopy", "''")
	require.Equal(t, before, everything())

	assert.Contains(t, a.command("push", "to-b.txt"), "1 kept beside another version")
	assert.Contains(t, a.command("fetch", "to-a.txt"), "1 kept beside another version")
	assert.NotContains(t, a.command("list"), "pipe")
	assert.Equal(t, before[2], snapshot(t, outside))
	assert.Equal(t, "secret secret", read(t, a.home+"/secret")+" "+read(t, b.home+"/secret"))
	b.stop()
	b.stats.RequireBytes("sim", uint64(len("overwritten")))
}

func TestAFullDiskLosesNothing(t *testing.T) {
	unshare := []string{testrun.Tool(t, "unshare"), "--mount", "sh", "-ec"}
	if result := testrun.Start(t, testrun.Command{Args: append(unshare, "true")}).Wait(); result.Code != 0 {
		testrun.Unavailable(t, "a mount namespace, which needs root: %s", result.Output)
	}
	a, b := newHosts(t, ":rate=40Mbps")
	// b's settings and state are on the small disk too.
	b.wrapper = append(unshare, `mount -t tmpfs -o size=8m small "$HOME"; exec "$@"`, "sh")
	join(a, b)
	disk := fmt.Sprintf("/proc/%d/root%s", b.daemon.Pid(), b.home)
	shared := disk + "/Shared"
	writeRandom(t, a.folder+"/too-large", 9<<20)
	writeRandom(t, a.folder+"/fits", 6<<20)
	write(t, shared+"/fits", "an older version")
	write(t, shared+"/only", "the only copy")
	source, before := snapshot(t, a.folder), snapshot(t, shared)
	unharmed := func() {
		t.Helper()
		require.Equal(t, source, snapshot(t, a.folder))
		require.Equal(t, before, snapshot(t, shared))
		requireNoParts(t, shared)
	}
	fill := func() { require.ErrorIs(t, os.WriteFile(disk+"/filler", make([]byte, 8<<20), 0o644), unix.ENOSPC) }

	for asker, method := range map[*host]string{a: "TransferFile", b: "FetchFile"} {
		assert.Contains(t, asker.fails("NoSpace", method, "'too-large'"), "it needs 9MiB")
		unharmed()

		call := asker.gdbus(method, "'fits'")
		await(t, "the first bytes", func() bool { return bytesIn(shared+"/"+partsDir) > 0 })
		fill()
		assert.Regexp(t, `Error\.NoSpace: .*no space left on device`, call.Wait().Output)
		unharmed()
		require.NoError(t, os.Remove(disk+"/filler"))
	}

	fill()
	settings := read(t, disk+"/.config/odl_tb5/daemon.conf")
	b.refused("no space left", "pair", "third", "0000-0000-0000-0000-0000-0000")
	b.refused("no space left", "share", b.home+"/Other")
	assert.Equal(t, settings, read(t, disk+"/.config/odl_tb5/daemon.conf"))
	b.command("push", "only")
	b.command("remove", "only")
	assert.Equal(t, "the only copy", read(t, a.folder+"/only"))

	require.NoError(t, os.Remove(disk+"/filler"))
	b.command("fetch", "fits")
	copies, err := filepath.Glob(shared + "/fits (conflict *)")
	require.NoError(t, err)
	require.Len(t, copies, 1)
	assert.True(t, read(t, copies[0]) == read(t, a.folder+"/fits"))
	assert.Equal(t, "an older version", read(t, shared+"/fits"))

	fill()
	b.refused("sharing is off only until the daemon next starts", "unshare")
	a.refused("no folder is shared", "list")
	await(t, "the property", func() bool { return b.property("SyncEnabled") == "(<false>,)" })
	b.stop()
	b.stats.RequireBytes("sim", 6<<20)
}

package test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/fabric"
)

var full = flag.Bool("full", false, "move a 2 GiB file and 10,000 small ones")

func TestFilesOutlastAnUnplugAndAKillOfEachDaemon(t *testing.T) {
	size, count := int64(24<<20), 400
	if *full {
		size, count = 2<<30, 10000
		patience = lifetime / 2
	}
	for _, method := range []string{"TransferFile", "FetchFile"} {
		t.Run(method+"/large", func(t *testing.T) {
			crossWithDisruptions(t, method, func(dir string) { writeRandom(t, dir+"/large", size) })
		})
		t.Run(method+"/small", func(t *testing.T) {
			crossWithDisruptions(t, method, func(dir string) { writeSmallFiles(t, dir, count) })
		})
	}
}

func crossWithDisruptions(t *testing.T, method string, fill func(dir string)) {
	if !*full {
		t.Parallel()
	}
	source := t.TempDir() + "/source"
	fill(source)
	want, total := snapshot(t, source), bytesIn(source)
	// The rate makes the files take six seconds or more. The cable stays out until the connections have failed.
	sender, receiver := newHosts(t, fmt.Sprintf(":rate=%dKbps:unplug=2s:replug=9s", total*8/6000),
		"ODL_SIM=loss=0.01,dup=0.002,reorder=0.01", "ODL_TIMEOUT=2s")
	sender.folder = source
	require.NoError(t, os.Mkdir(receiver.folder, 0o755))
	join(sender, receiver)
	asker := map[string]*host{"TransferFile": sender, "FetchFile": receiver}[method]
	signals := asker.signals()
	reach := func(percent int64) {
		await(t, fmt.Sprint(percent, "% of the bytes"), func() bool { return bytesIn(receiver.folder) >= total*percent/100 })
	}
	// check returns how much the receiver holds, of which what can be seen must be whole.
	check := func(after string) int64 {
		held, seen := bytesIn(receiver.folder), snapshot(t, receiver.folder)
		t.Logf("after %s: %d of %d bytes, %d of %d names", after, held, total, len(seen), len(want))
		require.Less(t, held, total, "it came too late to disturb anything")
		for name, description := range seen {
			require.Equal(t, want[name], description, "%q", name)
		}
		return held
	}

	asker.gdbus(method, "''")
	awaitOutput(t, signals, "PeerStateChanged (0, 'disconnected')")
	await(t, "the connections to fail", func() bool { return strings.Contains(asker.command("status"), ", waiting") })
	require.NotZero(t, check("the unplug"))
	awaitOutput(t, signals, "PeerStateChanged (0, 'ready')")

	reach(45)
	require.GreaterOrEqual(t, livePayload(t, receiver), uint64(total*45/100))
	receiver.kill()
	held := check("killing the receiver")
	receiver.start()

	reach(75)
	sender.kill()
	check("killing the sender")
	sender.start()

	await(t, "the end of the transfer", func() bool { return len(asker.status().Transfers) == 0 })
	require.Empty(t, asker.status().Failure)
	require.Equal(t, want, snapshot(t, receiver.folder))
	require.Equal(t, want, snapshot(t, source))
	requireNoParts(t, receiver.folder)
	// What was still in the buffers of a broken connection may cross twice.
	require.InDelta(t, total-held, receiver.status().Moved, float64(total/20), "only what was missing may cross")
	sender.stop()
	receiver.stop()
	receiver.stats.RequireBytes("sim", uint64(total-held))
	sender.stats.RequireRetransmits("sim")
}

// livePayload reads a running daemon's counter, since one that is killed leaves none.
func livePayload(t *testing.T, h *host) uint64 {
	processes, err := fabric.Survey()
	require.NoError(t, err)
	at := slices.IndexFunc(processes, func(p fabric.Stats) bool { return p.PID == h.daemon.Pid() })
	require.GreaterOrEqual(t, at, 0)
	return processes[at].Links["sim"].RxPayload
}

// BenchmarkFetchOverSim includes the wait for the disk. TMPDIR chooses the disk.
func BenchmarkFetchOverSim(b *testing.B) {
	loads := []struct {
		name string
		fill func(dir string)
	}{
		{"1GiB", func(dir string) { writeRandom(b, dir+"/large", 1<<30) }},
		{"10000-small", func(dir string) { writeSmallFiles(b, dir, 10000) }},
	}
	for _, load := range loads {
		b.Run(load.name, func(b *testing.B) {
			sender, receiver := newHosts(b, "")
			load.fill(sender.folder + "/load")
			join(sender, receiver)
			total := bytesIn(sender.folder)
			b.SetBytes(total)
			for b.Loop() {
				b.StopTimer()
				require.NoError(b, os.RemoveAll(receiver.folder+"/load"))
				b.StartTimer()
				receiver.command("fetch", "load")
			}
			require.Equal(b, snapshot(b, sender.folder), snapshot(b, receiver.folder))
			receiver.stop()
			receiver.stats.RequireBytes("sim", uint64(total)*uint64(b.N))
		})
	}
}

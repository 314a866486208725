package fabric

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/conn"
	"odl/fabric/internal/settings"
	"odl/fabric/internal/wire"
)

func TestZeroCopySettingGivesThePolicy(t *testing.T) {
	require.Zero(t, policyFor(&settings.Settings{NoGrants: true, Way: wire.DirectReceive}))
	for way := range wire.Ways {
		policy := policyFor(&settings.Settings{Way: way})
		require.Equal(t, way, policy.way)
		require.EqualValues(t, 256<<10, policy.from)
	}
}

const alignedSize = 1 << 20

// receiveAligned sends one message from and to whole pages. It returns whether that succeeded, and the receiver's counters.
func receiveAligned(t *testing.T, w *world, isOpaque bool) (bool, *conn.Stats) {
	t.Helper()
	done, domain := new(tally), NewDomain()
	w.Modules.HasDirectRings, w.policy = true, policyFor(&settings.Settings{Way: wire.DirectReceive})
	a, b := w.open(1, Config{Handler: done}), w.open(2, Config{Handler: done, Domain: domain})
	peer, err := a.Peer(b.Address())
	require.NoError(t, err)
	w.Memory.Align(0)
	from, to := w.Memory.Clone(pattern(alignedSize, 1)), w.Memory.Clone(make([]byte, alignedSize))
	receive := Receive{Buffer: one(to)}
	if isOpaque {
		region, err := domain.Register(RegionConfig{Memory: one(to), Key: 1, Opaque: &Opaque{Dmabuf: w.Modules.Export(to)}})
		require.NoError(t, err)
		receive.Regions = []*Region{region}
	}
	run := func(span time.Duration) {
		for limit := w.Now + span; done.done.Load() < 2 && w.Now < limit; w.Now += 200 * time.Microsecond {
			a.pass()
			b.pass()
			w.Carry()
		}
	}
	require.NoError(t, a.Post(&Op{Peer: peer, Buffer: one(from)}))
	// The direct ring becomes ready.
	run(2 * time.Second)
	require.NoError(t, b.Receive(&receive))
	run(time.Minute)
	require.EqualValues(t, 2, done.done.Load())
	if done.failed.Load() > 0 {
		return false, b.stats()
	}
	require.Equal(t, from, to)
	return true, b.stats()
}

func TestControllerThatDropsBareFrames(t *testing.T) {
	for _, isOpaque := range []bool{false, true} {
		w := newCalmWorld(0)
		w.AddModules().DropsBareFrames = true
		ok, stats := receiveAligned(t, w, isOpaque)
		require.Equal(t, !isOpaque, ok, "only a dma-buf has no other way")
		require.Equal(t, ok, stats.RxPlaced == alignedSize)
		require.Positive(t, w.Modules.Seen["flush"])
	}
}

func TestOnlyHeavyLossLeavesTheDirectRing(t *testing.T) {
	const rounds = 10
	byRuns := func(loss float64) (share float64) {
		for seed := range uint64(rounds) {
			w := newCalmWorld(seed)
			w.Faults.Loss = loss
			w.AddModules()
			ok, stats := receiveAligned(t, w, false)
			require.True(t, ok)
			share += float64(stats.RxDirectSend) / alignedSize / rounds
		}
		return share
	}
	require.Less(t, byRuns(0.01), 0.001)
	require.Greater(t, byRuns(0.3), 0.5)
}

// allocations counts those made so far below runMeasured: by the virtual link, and by all else.
func allocations() (inLink, elsewhere int64) {
	// The profile lags by up to two collections.
	runtime.GC()
	runtime.GC()
	count, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, count+1000)
	count, _ = runtime.MemProfile(records, true)
	for _, record := range records[:count] {
		names := ""
		for frames, more := runtime.CallersFrames(record.Stack()), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			names += frame.Function + " "
		}
		switch {
		case !strings.Contains(names, ".runMeasured "):
		case strings.Contains(names, "/link/virtual."):
			inLink += record.AllocObjects
		default:
			elsewhere += record.AllocObjects
		}
	}
	return inLink, elsewhere
}

func runMeasured(rounds int, round func()) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	for range rounds {
		round()
	}
}

// The model of the module allocates, so this test tells its allocations from the core's by their stacks.
func TestGrantedTransfersAllocateNothing(t *testing.T) {
	const size, rounds = 300_000, 10
	for name, leaseBudget := range map[string]uint64{"offered": 0, "leased": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			w, done, domain := newCalmWorld(0), new(tally), NewDomain()
			w.AddModules().HasDirectRings = true
			w.policy = policyFor(&settings.Settings{Way: wire.DirectReceive})
			w.policy.leaseBudget = leaseBudget
			a, b := w.open(1, Config{Handler: done}), w.open(2, Config{Handler: done, Domain: domain})
			peer, err := a.Peer(b.Address())
			require.NoError(t, err)
			buffer := func(content []byte) [][]byte {
				w.Memory.Align(0)
				return one(w.Memory.Clone(content))
			}
			from, zeros := buffer(pattern(size, 1)), make([]byte, size)
			received, written, read := buffer(zeros), buffer(zeros), buffer(zeros)
			_, err = domain.Register(RegionConfig{Memory: written, Access: AllowRead | AllowWrite, Key: 1})
			require.NoError(t, err)
			receive := Receive{Buffer: received}
			ops := []Op{{Peer: peer, Buffer: from}, {Peer: peer, Verb: Write, Key: 1, Buffer: from}, {Peer: peer, Verb: Read, Key: 1, Buffer: read}}
			round := func() {
				want := done.done.Load() + 1
				_ = b.Receive(&receive)
				for i := range ops {
					_ = a.Post(&ops[i])
					want++
					for limit := w.Now + time.Second; done.done.Load() < want && w.Now < limit; w.Now += 5 * time.Microsecond {
						a.pass()
						b.pass()
						w.Carry()
					}
				}
			}
			for range rounds {
				round()
			}
			linkBefore, before := allocations()
			runMeasured(rounds, round)
			linkAfter, after := allocations()
			require.Greater(t, linkAfter, linkBefore, "the profile sees nothing")
			require.Equal(t, before, after, "the core allocates")

			require.Equal(t, []int64{2 * rounds * 4, 0}, []int64{done.done.Load(), done.failed.Load()})
			require.Equal(t, [][][]byte{from, from, from}, [][][]byte{received, written, read})
			require.Greater(t, a.stats().RxDirectReceive, uint64(2*rounds*size*9/10))
			require.Equal(t, leaseBudget != 0, len(peer.leases) > 0)
		})
	}
}

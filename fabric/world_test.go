package fabric

import (
	"math/rand/v2"
	"sync"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/conn"
	"odl/fabric/internal/link/virtual"
)

// world is a virtual network, and what its endpoints have in common.
type world struct {
	*virtual.Network
	nearWrap bool
	// bufferLimit is every endpoint's, or 0 for the default.
	bufferLimit int
	policy      grantPolicy
}

var arenaMemory = sync.OnceValue(func() virtual.Arena { return make(virtual.Arena, 32<<20) })

// newCalmWorld returns a world without faults.
func newCalmWorld(seed uint64) *world {
	w := &world{Network: virtual.New(seed)}
	w.Memory = arenaMemory()
	return w
}

// newWorld returns a world whose faults the seed chooses.
func newWorld(seed uint64) *world {
	w := newCalmWorld(seed)
	r, f := w.Random, &w.Faults
	w.Slots, w.nearWrap = choose(r, 16, 16, 64), r.IntN(2) == 0
	if r.IntN(8) == 0 {
		w.Lossless = true
		return w
	}
	f.Loss, f.Duplicate, f.Reorder = choose(r, 0, 0.02, 0.1, 0.3), choose(r, 0, 0.1), choose(r, 0, 0.1, 0.4)
	f.Delay, f.Rate, f.Rails = choose(r, 0, 5*time.Microsecond, 200*time.Microsecond), choose(r, 0, 1e10), choose(r, 1, 1, 2, 3)
	w.Burst = choose(r, 0, 0.01)
	if r.IntN(4) == 0 {
		f.Unplug, f.UnplugRails = time.Duration(1+r.IntN(500_000)), 1+r.IntN(f.Rails)
		if f.UnplugRails == f.Rails || r.IntN(2) == 0 {
			f.Replug = f.Unplug + choose(r, time.Millisecond, 2*time.Second)
		}
	}
	return w
}

func choose[T any](r *rand.Rand, among ...T) T { return among[r.IntN(len(among))] }

func (w *world) open(lid uint16, config Config) *Endpoint {
	e := newEndpoint(config, Address{Host: HostID(lid), Port: max(config.Port, 1)}, env{
		timeout: 30 * time.Second, bufferLimit: w.bufferLimit, grants: w.policy, log: zap.NewNop(), clock: w.Clock,
		wallClock: func() uint64 { return uint64(w.Now) },
		random: func() uint64 {
			if w.nearWrap {
				// Epochs, and so sequence numbers, start just below 2^32. Those of one port differ.
				w.nearWrap = w.Random.IntN(3) != 0
				return w.Random.Uint64()<<32 | uint64(^uint32(0)-uint32(len(w.Wires))*5)
			}
			return w.Random.Uint64()
		},
	})
	e.port.AddLink(w.Open(e.address.internal().PortAddr()))
	return e
}

func (w *world) portOf(e *Endpoint) *virtual.Port { return w.Port(e.address.internal().PortAddr()) }

// stats returns the counters of an endpoint's first link: shm, or the virtual one.
func (e *Endpoint) stats() *conn.Stats { return &e.port.Links()[0].Stats }

// records counts the operations, receives and responses in progress.
func (e *Endpoint) records() int { return e.operations.Len() + e.receives.Len() + e.responses.Len() }

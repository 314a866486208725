package virtual

// The modules' own traffic between two hosts. Each rail is a cable, or else a path across the cluster.

import (
	"slices"
	"time"

	"odl/fabric/internal/clock"
	"odl/fabric/internal/link"
	"odl/fabric/internal/link/sim"
	"odl/fabric/internal/wire"
)

// transmitRing is how many frames a controller holds.
const transmitRing = 24

// lane is one host's end of a rail.
type lane struct {
	*Modules
	here, there uint16
	rail        int
	other       *lane
	// route is nil on a cable, and plug then says when that is in.
	route  *link.Route
	plug   *sim.Rail
	isDown bool

	jobs []*job
	// late holds frames that wait somewhere, while later ones pass them.
	late []frame
	out  channel
	// sent and seen are the numbers of the last frame sent, and of the last with a header that has come.
	sent, seen uint16
	run        []frame
	direct     directRing
}

func (m *Modules) lane(here, there uint16, rail int) *lane {
	for _, l := range m.lanes {
		if l.here == here && l.there == there && l.rail == rail {
			return l
		}
	}
	n, l := m.network, &lane{Modules: m, here: here, there: there, rail: rail}
	m.lanes = append(m.lanes, l)
	l.other, l.direct = m.lane(there, here, rail), directRing{lane: l, isProven: true}
	if n.Cluster == nil {
		l.plug = sim.NewRail(nil, &n.Faults, rail, 0, Start, nil)
		l.isDown = !l.plug.Up(n.Now)
		return l
	}
	// It cannot fail, since a wire cannot.
	l.route, _ = n.Cluster.Dial(uint32(here), uint32(there), &n.Faults, uint64(len(n.Wires)), n.Now, func() (sim.Ring, error) {
		return n.addWire(rail, wire.NewPortAddr(here, 0), wire.NewPortAddr(there, 0)), nil
	})
	return l
}

// orOther returns the lane if it is up, or else another to the same host, or nil.
func (l *lane) orOther() *lane {
	for i := range l.network.Faults.Rails {
		if way := l.lane(l.here, l.there, (l.rail+i)%l.network.Faults.Rails); !way.isDown {
			return way
		}
	}
	return nil
}

// send takes a frame without bytes to a port of this host, or to the other.
func (l *lane) send(f frame) {
	if f.from == f.to {
		l.dispatch(&f)
	} else if way := l.orOther(); way != nil {
		way.offer(f)
	}
}

// offer sends a frame that has a header, perhaps late.
func (l *lane) offer(f frame) {
	n := l.network
	if l.happens(n.Faults.Reorder / 2) {
		f.due = n.Now + time.Microsecond<<n.Random.IntN(12)
		l.late = append(l.late, f)
	} else {
		l.push(f)
	}
}

func (l *lane) push(f frame) {
	l.sent++
	f.number = l.sent
	l.out.queue = append(l.out.queue, f)
}

func (l *lane) hasRoom() bool { return len(l.out.queue) < transmitRing }

func (l *lane) receive() {
	now := l.network.Now
	if l.plug != nil && l.isDown == l.plug.Up(now) {
		l.isDown, l.other.isDown = !l.isDown, !l.isDown
		l.relogin()
	}
	l.other.out.deliver(now, l.arrive)
	l.direct.receive()
}

// transmit returns when the lane next has something to do.
func (l *lane) transmit() time.Duration {
	n, next := l.network, clock.Never
	l.late = slices.DeleteFunc(l.late, func(f frame) bool {
		if f.due > n.Now {
			return false
		}
		l.push(f)
		return true
	})
	for l.leave() && len(l.jobs) > 0 {
		for len(l.jobs) > 0 && l.hasRoom() {
			l.serve(l.jobs[0])
		}
	}
	for i := range l.late {
		next = min(next, l.late[i].due)
	}
	return min(next, l.out.next(), l.direct.transmit())
}

// leave puts queued frames on their way, and reports whether there is room for more.
func (l *lane) leave() bool {
	if l.route == nil {
		l.out.leave(l.Modules)
		return l.hasRoom()
	}
	now := l.network.Now
	for ; len(l.out.queue) > 0; l.out.queue = l.out.queue[1:] {
		l.route.Update(now)
		if rails := l.route.Rails; len(rails) > 0 {
			rail := rails[l.rail%len(rails)]
			slot := rail.Slot()
			if slot == nil {
				break
			}
			rail.Push(l.out.queue[0].put(slot), now)
			rail.Flush()
		}
	}
	return l.hasRoom()
}

// Relogin has every cable log in again, which stops its rings and drops their frames.
func (m *Modules) Relogin() {
	for _, l := range m.lanes {
		if l.route == nil && l.here < l.there {
			l.relogin()
		}
	}
}

func (l *lane) relogin() {
	ends := [...]*lane{l, l.other}
	for _, end := range ends {
		end.direct.abandon()
	}
	for _, end := range ends {
		for len(end.jobs) > 0 {
			end.jobs[0].dequeue()
		}
		end.out.stop()
		end.late, end.run, end.sent, end.seen = nil, nil, 0, 0
		end.direct = directRing{lane: end}
		if end.HasDirectRings && !end.isDown {
			end.direct.beginFlush()
		}
	}
}

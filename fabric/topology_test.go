package fabric

// The random clusters of TestSimulation, and a model of their shortest paths that shares no code with sim.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"odl/fabric/internal/link"
	"odl/fabric/internal/link/sim"
	"odl/fabric/internal/link/virtual"
	"odl/internal/routes"
)

type modelCable struct {
	a, b           int
	unplug, replug time.Duration
}

func (c modelCable) isIn(at time.Duration) bool {
	return c.unplug == 0 || at < c.unplug || c.replug != 0 && at >= c.replug
}

// topology is a connected cluster whose first hosts have an actor each.
type topology struct {
	hosts  int
	cables []modelCable
	// settle is how long after a change every host knows of it.
	settle time.Duration
	text   string
}

func topologyName(host int) string { return fmt.Sprint("h", host) }

// hostOf returns the host of an actor.
func (r *run) hostOf(index int) HostID {
	switch {
	case r.sharesHosts:
		return HostID(1 + index%2)
	case r.topology == nil:
		return HostID(1 + index)
	}
	return hostNamed(topologyName(index))
}

func (r *run) portNumberOf(index int) uint16 {
	if r.sharesHosts {
		return uint16(1 + index/2)
	}
	return 1
}

// distances returns how many cables lie between a host and each other at a time, or -1.
func (t *topology) distances(from int, at time.Duration) []int {
	distance := slices.Repeat([]int{-1}, t.hosts)
	distance[from] = 0
	for step := range t.hosts {
		for _, c := range t.cables {
			for _, ends := range [][2]int{{c.a, c.b}, {c.b, c.a}} {
				if c.isIn(at) && distance[ends[0]] == step && distance[ends[1]] < 0 {
					distance[ends[1]] = step + 1
				}
			}
		}
	}
	return distance
}

// layCables makes a chain, a ring or a tree, and adds chords and doubled cables.
func (r *run) layCables() *topology {
	random := r.Random
	t := &topology{hosts: len(r.actors) + choose(random, 0, 1, 2, 2, 4, routes.MaxHosts-len(r.actors))}
	order, isTree := random.Perm(t.hosts), random.IntN(4) == 0
	for i := 1; i < t.hosts; i++ {
		before := i - 1
		if isTree {
			before = random.IntN(i)
		}
		t.cables = append(t.cables, modelCable{a: order[before], b: order[i]})
	}
	if random.IntN(4) != 0 {
		t.cables = append(t.cables, modelCable{a: order[t.hosts-1], b: order[0]})
	}
	for range choose(random, 0, 0, 1, 3, t.hosts) {
		a := random.IntN(t.hosts)
		t.cables = append(t.cables, choose(random, choose(random, t.cables...), modelCable{a: a, b: (a + 1 + random.IntN(t.hosts-1)) % t.hosts}))
	}
	return t
}

// cutCables pulls single cables, and all those of a host. They come back if the actors need them.
func (r *run) cutCables(t *topology) {
	random := r.Random
	for range random.IntN(4) {
		cable, host := random.IntN(len(t.cables)), -1
		if random.IntN(3) == 0 {
			cable, host = -1, random.IntN(t.hosts)
		}
		unplug := time.Duration(1 + random.IntN(choose(random, 200_000, 1_000_000, 5_000_000)))
		pull := func(replug time.Duration) {
			for i := range t.cables {
				if c := &t.cables[i]; i == cable || c.a == host || c.b == host {
					c.unplug, c.replug = unplug, replug
				}
			}
		}
		pull(0)
		if slices.Contains(t.distances(0, time.Hour)[:len(r.actors)], -1) || random.IntN(3) == 0 {
			pull(unplug + choose(random, 30*time.Microsecond, time.Millisecond, 2*time.Second))
		}
	}
}

// buildCluster puts the actors, which have not started, on the hosts of a random cluster.
func (r *run) buildCluster() {
	random, t := r.Random, r.layCables()
	r.cutCables(t)
	var items []string
	for _, c := range t.cables {
		item := topologyName(c.a) + "-" + topologyName(c.b) + choose(random, "", "", "", ":rate=1Gbps", ":delay=50us", ":loss=0.1")
		if c.unplug != 0 {
			item += fmt.Sprintf(":unplug=%dns:replug=%dns", c.unplug, c.replug)
		}
		items = append(items, item)
	}
	// Loss adds up over the hops, and the cables have their own times.
	r.Faults.Loss, r.Faults.Unplug, r.Faults.Replug = r.Faults.Loss/float64(t.hosts), 0, 0
	base := r.Faults
	base.Rails, base.UnplugRails = 1, 1
	switches := sim.Switches{
		MarkAt: choose(random, 1, 4, 64), Queue: choose(random, 2, 8, 512),
		Notice: choose(random, 10*time.Microsecond, 50*time.Millisecond), Relay: choose(random, 0, 100*time.Microsecond, 5*time.Millisecond),
	}
	t.settle = switches.Notice + time.Duration(t.hosts)*switches.Relay
	t.text = fmt.Sprintf("%s %+v", strings.Join(items, ","), switches)
	cluster, err := sim.ParseCluster(strings.Join(items, ","), base)
	r.check(err == nil, "%v", err)
	r.topology, r.Cluster = t, cluster.NewNetwork(switches, virtual.Start)
}

// checkPaths follows the paths between two actors. Once all hosts know of every cut, each must be a
// shortest one over cables that are in, which rules out a loop.
func (r *run) checkPaths(from, to int) {
	t, at := r.topology, r.Now-virtual.Start
	isNews := func(change time.Duration) bool { return change != 0 && change <= at && at <= change+t.settle }
	if t == nil || slices.ContainsFunc(t.cables, func(c modelCable) bool { return isNews(c.unplug) || isNews(c.replug) }) {
		return
	}
	want := t.distances(from, at)[to]
	for number := range link.MaxRails {
		cables, arrives := r.Cluster.Trace(uint32(r.hostOf(from)), uint32(r.hostOf(to)), number, r.Now)
		isCut := slices.ContainsFunc(cables, func(i int) bool { return !t.cables[i].isIn(at) })
		r.check(arrives == (want > 0) && len(cables) == max(want, 0) && !isCut,
			"path %d from h%d to h%d takes the cables %v, and the shortest has %d: %s", number, from, to, cables, want, t.text)
	}
}

func (t *topology) String() string {
	if t == nil {
		return "no cluster"
	}
	return t.text
}

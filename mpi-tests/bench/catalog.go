package main

import (
	"slices"
	"strconv"

	"odl/internal/launch"
	"odl/mpi-tests/mpijob"
)

// setup is one way to run a test: odl on some link, or a peer.
type setup struct {
	name string
	// link is the link that odl's counters must show. It is empty for a peer.
	link string
	via  launch.Via
	env  []string
	args []string
	// tool, if set, measures in place of the test's own.
	tool *tool
}

func odl(name string, via launch.Via, link string, env ...string) setup {
	// Both ranks may be on this host, where MPICH would use its own shared memory.
	return setup{name: name, link: link, via: via, env: append(env, "MPIR_CVAR_NOLOCAL=1")}
}

// with returns the setup under another name, with arguments for the test's program.
func (s setup) with(name string, args ...string) setup {
	s.name, s.args = s.name+", "+name, args
	return s
}

// Each peer's settings cover MPICH and Open MPI, and put all traffic on the peer.
var (
	ofiTCP = setup{name: "libfabric tcp", env: []string{
		"FI_PROVIDER=tcp", "MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1",
		"OMPI_MCA_pml=cm", "OMPI_MCA_mtl=ofi", "OMPI_MCA_mtl_ofi_provider_include=tcp;ofi_rxm",
		"OMPI_MCA_btl=self,tcp", "OMPI_MCA_osc=^ucx,sm",
	}}
	ofiSHM = setup{name: "libfabric shm", env: []string{
		"FI_PROVIDER=shm", "MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1",
		"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,ofi", "OMPI_MCA_btl_ofi_mode=2",
		"OMPI_MCA_opal_common_ofi_provider_include=shm", "OMPI_MCA_osc=^ucx,sm",
	}}
	ucxSM = setup{name: "UCX sm", env: []string{
		"UCX_TLS=sm,self", "MPIR_CVAR_CH4_NETMOD=ucx", "MPIR_CVAR_NOLOCAL=1",
		"OMPI_MCA_pml=ucx", "OMPI_MCA_pml_ucx_tls=any", "OMPI_MCA_pml_ucx_devices=any",
		"OMPI_MCA_btl=self", "OMPI_MCA_osc=ucx",
	}}

	openMPISHM = setup{name: "Open MPI's shared memory", env: []string{"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader"}}

	mpiOverTCP  = setup{name: "MPI over libfabric tcp", env: ofiTCP.env, tool: &tool{program: "osu_latency"}}
	sockperfTCP = setup{name: "blocking TCP, sockperf", tool: &tool{style: sockperf, program: "sockperf"}}
	blockingTCP = setup{name: "blocking TCP", tool: &tool{style: pingPong, args: []string{"tcp"}}}
	bareRing    = setup{name: "a bare C ring", tool: &tool{style: ring}}
	futexWakeUp = setup{name: "a futex wake-up", tool: &tool{style: wakeUp}}

	odlSHM = odl("odl shm", launch.ViaOFI, "shm")
	odlSim = odl("odl sim", launch.ViaOFI, "sim")
	// verbsSim is for programs that call libibverbs themselves.
	verbsSim = odl("verbs on odl sim", launch.ViaVerbs, "sim")
)

// stream is a program that sends one buffer after another over the software cable.
func stream(name, program string) setup {
	s := odl(name+" on odl sim", launch.ViaOFI, "sim")
	s.tool = &tool{style: byteStream, program: program}
	return s
}

func cable(faults string) setup {
	return odl("odl sim "+faults, launch.ViaOFI, "sim", "ODL_SIM="+faults)
}

// comparison is a row of the table for each size: a subject against the best of its peers.
type comparison struct {
	// link is its name in -links.
	link    string
	subject setup
	peers   []setup
	// rate, in the test's unit, stands in for the peers. rateName says what it is, unless it is the set rate.
	rate     float64
	rateName string
	// goal applies at the test's goalSizes.
	goal goal
	// headline puts the rows that have the goal in the last table, and in -headline.
	headline bool
}

// goal bounds the ratio of subject to peer, or with Excess their difference. Zero is no bound.
type goal struct {
	AtLeast float64 `json:"ratio_at_least,omitempty"`
	AtMost  float64 `json:"ratio_at_most,omitempty"`
	Excess  float64 `json:"excess_at_most,omitempty"`
}

func (c comparison) aiming(g goal) comparison {
	c.goal = g
	return c
}

func (c comparison) headlining(g goal) comparison {
	c.goal, c.headline = g, true
	return c
}

// needsCable reports whether the comparison is for -hosts, which leaves out all the others.
func (c comparison) needsCable() bool { return c.subject.link == "tb" }

const megabytesPerGigabit = 125

var (
	shm = comparison{link: "shm", subject: odlSHM, peers: []setup{ofiSHM, ucxSM}}
	sim = comparison{link: "sim", subject: odlSim, peers: []setup{ofiTCP}}
	tb  = comparison{link: "tb", subject: odl("odl tb", launch.ViaOFI, "tb"), peers: []setup{ofiTCP}}

	simAgainstRing = comparison{link: "ring", subject: odlSim, peers: []setup{bareRing}}

	languages = []comparison{
		{link: "go", subject: stream("net.Conn", ""), peers: []setup{odlSim}, goal: goal{AtLeast: 0.8}},
		{link: "python", subject: stream("Python", "python3"), peers: []setup{odlSim}, goal: goal{AtLeast: 0.8}},
	}

	verbsAndCables = []comparison{
		{link: "verbs-shm", subject: odl("UCX/verbs on odl shm", launch.ViaVerbs, "shm"), peers: shm.peers},
		{link: "verbs-sim", subject: odl("UCX/verbs on odl sim", launch.ViaVerbs, "sim"), peers: sim.peers},
		tb,
		{link: "verbs-tb", subject: odl("UCX/verbs on odl tb", launch.ViaVerbs, "tb"), peers: tb.peers},
	}
	everyLink = with(verbsAndCables, shm, sim)

	limitedCables = []comparison{
		{link: "40g", subject: cable("rate=40Gbps,delay=5us"), rate: 40 * megabytesPerGigabit, goal: goal{AtLeast: 0.95}},
		{link: "40g-loss", subject: cable("rate=40Gbps,delay=5us,loss=0.001"), rate: 40 * megabytesPerGigabit, goal: goal{AtLeast: 0.9}},
		{link: "rails", subject: cable("rate=10Gbps,rails=4"), peers: []setup{cable("rate=10Gbps")}, goal: goal{AtLeast: 3.6}},
		{link: "cluster", subject: oppositeHosts, peers: []setup{cable(ringFaults)}, goal: goal{AtLeast: 1.7}},
	}

	oppositeHosts = odl("odl sim, across a ring of 4", launch.ViaOFI, "sim", "ODL_SIM="+ringFaults, "ODL_SIM_CABLES=host0-a,a-host1,host1-b,b-host0")
)

// The cluster's rows have a ring of four hosts.
const (
	ringHosts  = 4
	ringFaults = "rate=5Gbps"
	ringCable  = 5 * megabytesPerGigabit
	// In an all-to-all each host's three streams take 1, 2 and 1 hops, and the cables have 8 directions.
	ringAllToAll = 8 * ringCable * 3 / 4
)

// onRing compares a figure on the ring with the most that it can be.
func onRing(most float64, name string, atLeast float64) []comparison {
	subject := odl("odl sim, a ring of 4", launch.ViaOFI, "sim", "ODL_SIM="+ringFaults, "ODL_SIM_CABLES="+mpijob.Ring(ringHosts))
	return []comparison{{link: "cluster", subject: subject, rate: most, rateName: name, goal: goal{AtLeast: atLeast}}}
}

func with(others []comparison, first ...comparison) []comparison { return slices.Concat(first, others) }

// tenfold compares the cost of a message in a long queue with that in a short one.
// Linear matching gives 1, and a list gives 10.
func tenfold(suite string) []comparison {
	queue := func(length int) setup {
		return odlSim.with(strconv.Itoa(length)+" messages", "-n", strconv.Itoa(length), suite)
	}
	return []comparison{{link: "sim", subject: queue(100_000), peers: []setup{queue(10_000)}, goal: goal{AtMost: 2}}}
}

// sleepers compares two ends that block in their receives with two that block on TCP sockets.
func sleepers(subject setup, peers ...setup) []comparison {
	return []comparison{{link: "sim", subject: subject, peers: peers, goal: goal{AtMost: 1}, headline: true}}
}

var crowded = []comparison{{link: "shm", subject: odlSHM, peers: []setup{openMPISHM}, goal: goal{AtMost: 1.5}, headline: true}}

// style says how a test's program is found, told what to do, and read.
type style int

const (
	osuPingPong style = iota
	osuWindowed
	osuStartUp
	mpicheck
	crosstraffic
	crowd   // mpicheck, with crowdRanks ranks of Open MPI on two cores
	cluster // mpicheck, with a rank of Open MPI on each of ringHosts pretend hosts
	perftest
	sockperf
	pingPong
	ring
	wakeUp
	byteStream // a sender and a receiver on package odl, or on the Python package
)

const crowdRanks = 16

// tool is a measuring program. Most print lines that begin with a size.
type tool struct {
	style style
	// program names an outside program.
	program string
	args    []string
}

func (t tool) isOSU() bool {
	return slices.Contains([]style{osuPingPong, osuWindowed, osuStartUp}, t.style)
}

// isPair reports whether a server and a client are started, rather than one command.
func (t tool) isPair() bool {
	return slices.Contains([]style{perftest, sockperf, pingPong, byteStream}, t.style)
}

// test is one measurement.
type test struct {
	name    string
	style   style
	program string
	args    []string
	// iterations, if set, replaces the usual number for a size.
	iterations int
	// pause is the microseconds for which each end of a ping-pong computes before it sends.
	pause int
	// column is the field, after the size, that holds the figure.
	column int
	// countsResends takes the figure from odl's counters: the percentage of frames that were sent only once.
	countsResends bool
	unit          string
	sizes         []int
	goalSizes     []int // the sizes that the catalog gives
	comparisons   []comparison
}

// toolOf returns the program that measures a setup.
func (t *test) toolOf(s setup) tool {
	if s.tool != nil {
		return *s.tool
	}
	return tool{t.style, t.program, t.args}
}

// isRate reports whether more is better.
func (t *test) isRate() bool { return t.style == osuWindowed || t.style == cluster }

// hasGoal reports whether any of the test's rows is judged.
func (t *test) hasGoal() bool {
	return slices.ContainsFunc(t.comparisons, func(c comparison) bool { return c.goal != goal{} })
}

// hasSizes reports whether -sizes applies.
func (t *test) hasSizes() bool {
	return slices.Contains([]style{osuPingPong, osuWindowed, crowd}, t.style)
}

var (
	small = []int{8}
	large = []int{1 << 20}
	sweep = doublings(1, 64<<20)
	// An MPI may map allocated windows into its neighbours, and then uses no transport.
	ownWindow = []string{"-w", "create"}
)

// longPause outlasts the polling with which fi_cq_sread and the C API begin a wait.
const longPause = 500

var catalog = []test{
	{name: "verbs_sleep", style: perftest, program: "ib_send_lat", args: []string{"-e"}, iterations: 2000, unit: "us", sizes: small,
		comparisons: sleepers(verbsSim, sockperfTCP, blockingTCP)},
	{name: "ofi_sleep", style: pingPong, args: []string{"ofi"}, iterations: 10_000, unit: "us", sizes: small,
		comparisons: sleepers(odlSim, sockperfTCP, blockingTCP)},
	{name: "stream_sleep", style: pingPong, args: []string{"stream"}, iterations: 10_000, unit: "us", sizes: small,
		comparisons: sleepers(odlSim, sockperfTCP, blockingTCP)},
	{name: "ofi_wake", style: pingPong, args: []string{"ofi"}, iterations: 500, pause: longPause, unit: "us", sizes: small,
		comparisons: sleepers(odlSim, blockingTCP)},
	{name: "stream_wake", style: pingPong, args: []string{"stream"}, iterations: 500, pause: longPause, unit: "us", sizes: small,
		comparisons: sleepers(odlSim, blockingTCP)},
	{name: "latency", program: "osu_latency", unit: "us", sizes: small,
		comparisons: with(verbsAndCables, shm.headlining(goal{AtMost: 1}), sim.headlining(goal{AtMost: 0.18}))},
	{name: "latency_4k", program: "osu_latency", unit: "us", sizes: []int{4 << 10},
		comparisons: []comparison{shm.headlining(goal{AtMost: 1})}},
	{name: "bw", style: osuWindowed, program: "osu_bw", unit: "MB/s", sizes: large,
		comparisons: with(slices.Concat(verbsAndCables, limitedCables, languages),
			shm.headlining(goal{AtLeast: 1.5}), sim.aiming(goal{AtLeast: 2}), simAgainstRing.headlining(goal{AtLeast: 0.9}))},
	{name: "bibw", style: osuWindowed, program: "osu_bibw", unit: "MB/s", sizes: large, comparisons: everyLink},
	{name: "mbw_mr", style: osuWindowed, program: "osu_mbw_mr", column: 1, unit: "messages/s", sizes: small,
		comparisons: with(verbsAndCables, shm.headlining(goal{AtLeast: 1}), sim)},
	{name: "put_latency", program: "osu_put_latency", args: ownWindow, unit: "us", sizes: small, comparisons: everyLink},
	{name: "get_latency", program: "osu_get_latency", args: ownWindow, unit: "us", sizes: small, comparisons: everyLink},
	{name: "put_bw", style: osuWindowed, program: "osu_put_bw", args: ownWindow, unit: "MB/s", sizes: large, comparisons: everyLink},
	{name: "get_bw", style: osuWindowed, program: "osu_get_bw", args: ownWindow, unit: "MB/s", sizes: large, comparisons: everyLink},
	{name: "allreduce", program: "osu_allreduce", unit: "us", sizes: []int{8, 1 << 20}, comparisons: everyLink},
	{name: "allreduce_16", style: crowd, args: []string{"time-allreduce"}, unit: "us", sizes: []int{8, 4 << 10}, comparisons: crowded},
	{name: "alltoall_16", style: crowd, args: []string{"time-alltoall"}, unit: "us", sizes: []int{8, 4 << 10}, comparisons: crowded},
	{name: "exchange", style: cluster, args: []string{"time-exchange"}, iterations: 200, unit: "MB/s", sizes: large,
		comparisons: onRing(ringAllToAll, "what the ring allows", 0.8)},
	{name: "incast", style: cluster, args: []string{"time-incast"}, iterations: 150, unit: "MB/s", sizes: large,
		comparisons: onRing(2*ringCable, "the host's two cables", 0.9)},
	{name: "incast_fairness", style: cluster, args: []string{"time-incast"}, iterations: 150, column: 1, unit: "Jain's index", sizes: large,
		comparisons: onRing(1, "equal shares", 0.95)},
	{name: "incast_resends", style: cluster, args: []string{"time-incast"}, iterations: 150, countsResends: true, unit: "% sent once", sizes: large,
		comparisons: onRing(100, "every frame", 0.98)},
	{name: "latency_sweep", program: "osu_latency", unit: "us", sizes: sweep, comparisons: []comparison{shm, sim, tb}},
	{name: "bw_sweep", style: osuWindowed, program: "osu_bw", unit: "MB/s", sizes: sweep, comparisons: []comparison{shm, sim, tb}},
	{name: "p99", style: crosstraffic, unit: "us a round trip", sizes: small, comparisons: []comparison{{
		link:    "sim",
		subject: cable("rate=10Gbps").with("beside bulk", "-bulk"),
		peers:   []setup{cable("rate=10Gbps").with("idle")},
		goal:    goal{Excess: 50},
	}}},
	{name: "init", style: osuStartUp, program: "osu_init", unit: "ms", sizes: []int{0},
		comparisons: []comparison{sim.aiming(goal{Excess: 20}), tb}},
	{name: "unexpected", style: mpicheck, unit: "us a message", sizes: small, comparisons: tenfold("unexpected")},
	{name: "posted", style: mpicheck, unit: "us a message", sizes: small, comparisons: tenfold("posted")},
	{name: "ib_send_lat", style: perftest, program: "ib_send_lat", iterations: 50_000, unit: "us", sizes: small,
		comparisons: []comparison{{link: "sim", subject: verbsSim, peers: []setup{mpiOverTCP}}}},
	{name: "ib_write_lat", style: perftest, program: "ib_write_lat", iterations: 2000, unit: "us", sizes: small,
		comparisons: []comparison{{link: "sim", subject: verbsSim, peers: []setup{futexWakeUp}}}},
}

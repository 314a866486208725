package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"odl/mpi-tests/mpijob"
)

// batch is a run of doubling sizes that one launch measures.
type batch struct {
	sizes      []int
	iterations int
	window     int
}

// workload keeps a size to a few tenths of a second.
func workload(t *test, size int) (iterations, window int) {
	class := 0
	for _, limit := range []int{8 << 10, 1 << 20} {
		if size > limit {
			class++
		}
	}
	switch {
	case t.iterations > 0:
		return t.iterations, 1
	case t.style == osuWindowed:
		return []int{2000, 30, 4}[class], []int{64, 64, 8}[class]
	case t.style == crowd:
		return []int{500, 30, 2}[class], 1
	}
	return []int{20_000, 300, 10}[class], 1
}

func (r *runner) batches(t *test) []batch {
	var all []batch
	for i, size := range t.sizes {
		iterations, window := workload(t, size)
		if len(t.sizes) >= curveSizes && size <= 8<<10 {
			iterations /= 4
		} else if len(t.sizes) >= curveSizes {
			iterations /= 2
		}
		iterations = max(int(float64(iterations)*r.effort), 1)
		if t.style == perftest {
			iterations = max(iterations, 5) // it refuses fewer
		}
		continues := i > 0 && size == 2*t.sizes[i-1] && t.style != crowd
		if n := len(all) - 1; continues && all[n].iterations == iterations && all[n].window == window {
			all[n].sizes = append(all[n].sizes, size)
		} else {
			all = append(all, batch{[]int{size}, iterations, window})
		}
	}
	return all
}

// commands is one launch. Settings travel inside a command, so that remote ranks get them.
type commands struct {
	// server is empty unless the tool is a pair. The client starts once it listens on port, unless that is 0.
	server []string
	port   uint16
	// client prints the figures.
	client []string
	// endless is for a server that has to be stopped.
	endless bool
}

// String is a line for a shell.
func (c commands) String() string {
	client := shellescape.QuoteCommand(c.client)
	if c.server == nil {
		return client
	}
	end := "wait $!"
	if c.endless {
		end = "kill $!"
	}
	return fmt.Sprintf("%s & sleep 1; %s; %s", shellescape.QuoteCommand(c.server), client, end)
}

func (r *runner) built(name string) string { return filepath.Join(r.build, name) }

func (r *runner) crowdProgram() string { return r.built("test/mpi/openmpi4/mpicheck") }

// throughODL puts `odl run` in front of a command, unless the setup is a peer.
func (r *runner) throughODL(s setup, command []string) []string {
	if s.link == "" {
		return command
	}
	return append([]string{r.built("bin/odl"), "run", "--via", string(s.via), "--"}, command...)
}

// settings returns the start of a process's command. odl leaves its counters in the directory stats.
func (r *runner) settings(s setup, stats string) []string {
	env := slices.Concat([]string{"env", "ODL_STATS=" + stats}, s.env)
	if len(r.hosts) == 0 {
		return append(env, "FI_TCP_IFACE=lo", "OMPI_MCA_btl_tcp_if_include=lo")
	}
	if network, chosen := os.LookupEnv("FI_TCP_IFACE"); chosen {
		return append(env, "FI_TCP_IFACE="+network)
	}
	return env
}

func (r *runner) commandsOf(t *test, s setup, b batch, stats string) (commands, error) {
	tool, env := t.toolOf(s), r.settings(s, stats)
	if tool.isPair() {
		return r.pair(t, s, b, stats)
	}
	var client []string
	switch tool.style {
	case crosstraffic:
		client = slices.Concat(env, []string{r.built("test/crosstraffic"), "-trips", strconv.Itoa(b.iterations)}, s.args)
	case ring:
		client = slices.Concat([]string{r.built("test/bench-ring")}, decimal(r.cores...), decimal(b.iterations*b.window), decimal(b.sizes...))
	case wakeUp:
		client = append([]string{r.built("test/bench-wakeup")}, decimal(r.cores...)...)
	case crowd:
		client = r.crowdJob(tool, s, b, env)
	case cluster:
		client = r.throughODL(s, r.crowdLauncher.Command(mpijob.Job{Ranks: mpijob.Ranks(ringHosts, ringHosts, r.crowdRank(tool, b, env)...)}))
	case mpicheck:
		client = r.twoRanks(s, slices.Concat(env, []string{r.mpicheck}, s.args))
	default:
		client = r.twoRanks(s, slices.Concat(env, r.osuCommand(tool, b)))
	}
	return commands{client: client}, nil
}

func decimal(numbers ...int) (words []string) {
	for _, n := range numbers {
		words = append(words, strconv.Itoa(n))
	}
	return words
}

func (r *runner) osuCommand(tool tool, b batch) []string {
	command := slices.Concat(r.osuEnv, []string{r.osuPrograms[tool.program]}, tool.args)
	if tool.style != osuStartUp {
		command = append(command, "-m", fmt.Sprintf("%d:%d", b.sizes[0], slices.Max(b.sizes)),
			"-i", strconv.Itoa(b.iterations), "-x", strconv.Itoa(b.iterations/10+1))
	}
	if tool.style == osuWindowed {
		command = append(command, "-W", strconv.Itoa(b.window))
	}
	return command
}

// pretendHosts is how many ODL_SIM_HOST names two processes need to talk over the setup's link.
func (s setup) pretendHosts() int {
	if s.link == "sim" {
		return 2
	}
	return 1
}

func (r *runner) twoRanks(s setup, rank []string) []string {
	return r.throughODL(s, r.launcher.Command(mpijob.Job{Ranks: mpijob.Ranks(2, s.pretendHosts(), rank...), Hosts: r.hosts, Bind: true}))
}

// crowdRank is a rank that may share its core. MPICH's launcher gives each rank a session, and so on many
// systems a scheduling group, of its own; such ranks cannot yield to each other.
func (r *runner) crowdRank(tool tool, b batch, env []string) []string {
	// Open MPI yields by itself only if it counts fewer cores than ranks, and it does not see taskset.
	return slices.Concat(env, []string{"OMPI_MCA_mpi_yield_when_idle=1", r.crowdProgram(),
		"-m", strconv.Itoa(b.sizes[0]), "-n", strconv.Itoa(b.iterations)}, tool.args)
}

func (r *runner) crowdJob(tool tool, s setup, b batch, env []string) []string {
	job := r.crowdLauncher.Command(mpijob.Job{Ranks: [][]string{r.crowdRank(tool, b, env)}, Copies: crowdRanks})
	return append([]string{"taskset", "-c", strings.Join(decimal(r.cores...), ",")}, r.throughODL(s, job)...)
}

const loopback = "127.0.0.1"

// pair returns a server and a client, each with all its threads on a core of its own.
func (r *runner) pair(t *test, s setup, b batch, stats string) (commands, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return commands{}, fmt.Errorf("looking for a free port: %w", err)
	}
	defer listener.Close()
	c := commands{port: listener.Addr().(*net.TCPAddr).AddrPort().Port()}

	tool, port, trips := t.toolOf(s), strconv.Itoa(int(c.port)), strconv.Itoa(b.iterations)
	switch tool.style {
	case perftest:
		c.server = append([]string{tool.program, "-F", "-s", "8", "-n", trips, "-p", port}, tool.args...)
		c.client = append(slices.Clone(c.server), loopback)
	case sockperf:
		// Its shortest message has 14 bytes. It discards thousands of trips, which can be all of a second's.
		at := []string{"--tcp", "-i", loopback, "-p", port}
		c.server, c.endless = append([]string{tool.program, "server"}, at...), true
		c.client = append([]string{tool.program, "ping-pong", "-m", "14", "-t", "3", "--data-integrity", "--no-rdtsc"}, at...)
	case byteStream:
		program := []string{r.built("test/bench-stream")}
		if tool.program != "" {
			program = []string{"PYTHONPATH=" + r.built("lib/odl/python"), tool.program, "-B", r.built("test/bench-stream.py")}
		}
		args := slices.Concat(decimal(b.iterations*b.window), decimal(b.sizes...))
		c.server = slices.Concat(program, []string{"send", "host1:" + port}, args)
		c.client = slices.Concat(program, []string{"receive", ":" + port}, args)
		c.port = 0
	default:
		args := slices.Concat([]string{port, trips}, tool.args, decimal(t.pause))
		c.server = append([]string{r.built("test/bench-pingpong"), "server"}, args...)
		c.client = append([]string{r.built("test/bench-pingpong"), "client"}, args...)
	}

	env := mpijob.Ranks(2, s.pretendHosts(), r.settings(s, stats)...)
	for i, end := range []*[]string{&c.server, &c.client} {
		*end = append([]string{"taskset", "-c", strconv.Itoa(r.cores[i])}, r.throughODL(s, slices.Concat(env[i], *end))...)
	}
	return c, nil
}

// printCommands prints what one round would run.
func (r *runner) printCommands(w io.Writer, tests []test) error {
	stats, err := filepath.Abs(filepath.Join(r.out, "stats"))
	if err != nil {
		return err
	}
	for _, t := range tests {
		for _, b := range r.batches(&t) {
			for _, s := range t.setups() {
				c, err := r.commandsOf(&t, s, b, stats)
				if err != nil {
					return err
				}
				if _, err := fmt.Fprintf(w, "# %s over %s, %s\n%s\n", t.name, s.name, sizeName(slices.Max(b.sizes)), c); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

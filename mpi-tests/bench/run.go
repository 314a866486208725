package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"odl/internal/statsdir"
	"odl/mpi-tests/mpijob"
)

// crowdMPIRun is Debian's name for Open MPI's launcher, whichever MPI is the system's default.
const crowdMPIRun = "mpirun.openmpi"

// runner starts the measuring programs.
type runner struct {
	options
	launcher, crowdLauncher mpijob.Launcher
	// osuPrograms maps a name to its path.
	osuPrograms map[string]string
	osuEnv      []string
	// cores are the first two that this process may use.
	cores []int
}

// newRunner finds the MPIs that the tests need.
func newRunner(ctx context.Context, o options, tests []test) (*runner, error) {
	cores, err := firstTwoCores()
	if err != nil {
		return nil, err
	}
	r := &runner{options: o, osuPrograms: map[string]string{}, cores: cores}
	var tools []tool
	for _, t := range tests {
		for _, s := range t.setups() {
			tools = append(tools, t.toolOf(s))
		}
	}
	if slices.ContainsFunc(tools, func(t tool) bool { return t.isOSU() || t.style == mpicheck }) {
		if err := r.findOSU(ctx); err != nil {
			return nil, err
		}
	}
	for _, t := range tools {
		if t.isOSU() && r.osuPrograms[t.program] == "" {
			return nil, fmt.Errorf("%s is nowhere under %s", t.program, r.osu)
		}
	}
	if slices.ContainsFunc(tools, func(t tool) bool { return (t.style == crowd || t.style == cluster) && r.lack(t) == nil }) {
		r.crowdLauncher, err = mpijob.NewLauncher(ctx, crowdMPIRun)
	}
	return r, err
}

func (r *runner) findOSU(ctx context.Context) error {
	if r.osu == "" {
		prefix, err := exec.CommandContext(ctx, "ci/conda-env.sh", "mpich").Output()
		if err != nil {
			return fmt.Errorf("finding conda-forge's MPICH (give -osu to use your own MPI): %w", err)
		}
		mpich := strings.TrimSpace(string(prefix))
		r.osu, r.mpirun = filepath.Join(r.build, "osu"), filepath.Join(mpich, "bin/mpiexec")
		r.osuEnv = []string{"LD_LIBRARY_PATH=" + r.osu + ":" + filepath.Join(mpich, "lib")}
	}
	err := fs.WalkDir(os.DirFS(r.osu), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			r.osuPrograms[entry.Name()] = filepath.Join(r.osu, path)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("looking for the OSU programs in %s: %w", r.osu, err)
	}
	r.launcher, err = mpijob.NewLauncher(ctx, r.mpirun)
	return err
}

// lack says why this machine cannot run a tool.
func (r *runner) lack(t tool) error {
	if len(r.cores) < 2 && (t.isPair() || t.style == crowd || t.style == ring || t.style == wakeUp) {
		return errors.New("it needs two cores")
	}
	var programs []string
	switch t.style {
	case perftest, sockperf:
		programs = []string{t.program}
	case byteStream:
		programs = strings.Fields(t.program)
	case crowd, cluster:
		programs = []string{crowdMPIRun, r.crowdProgram()}
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not there", program)
		}
	}
	return nil
}

// leavesOut reports whether a setup is not to be run, and tells the user unless they asked for that.
func (r *runner) leavesOut(t *test, s setup) bool {
	tool := t.toolOf(s)
	if r.quick && tool.style == sockperf { // it takes five seconds, whatever the effort
		return true
	}
	err := r.lack(tool)
	if err != nil {
		fmt.Fprintf(os.Stderr, "bench: leaving out %s over %s: %v\n", t.name, s.name, err)
	}
	return err != nil
}

// outcome is what one launch measured.
type outcome struct {
	figures map[int]float64
	// note is the program's remark on the conditions.
	note string
	// handOff is in nanoseconds, or 0 if it could not be measured.
	handOff float64
	// sleeps is counted for a server and a client.
	sleeps *sleeps
}

func (o outcome) conditions() string {
	text := "no hand-off time"
	if o.handOff > 0 {
		text = fmt.Sprintf("hand-off %.0f ns", o.handOff)
	}
	if o.sleeps != nil {
		text += "; sleeps " + o.sleeps.String()
	}
	return text
}

func (r *runner) run(ctx context.Context, t *test, s setup, b batch) (outcome, error) {
	stats, err := os.MkdirTemp("", "odl-bench")
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = os.RemoveAll(stats) }()
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	c, err := r.commandsOf(t, s, b, stats)
	if err != nil {
		return outcome{}, err
	}
	if r.verbose {
		fmt.Fprintln(os.Stderr, c)
	}
	ended, err := c.execute(ctx)
	var measured outcome
	if err = errors.Join(ctx.Err(), err); err == nil {
		measured, err = parse(t, s, b, ended.output)
	}
	if err == nil {
		err = r.checkCounters(t, s, b, stats)
	}
	if err == nil && t.countsResends {
		measured.figures[b.sizes[0]], err = percentSentOnce(s, stats)
	}
	if err != nil {
		return outcome{}, fmt.Errorf("%w\n%s\n%s", err, c, ended.output)
	}
	if c.port != 0 {
		messages := 2 * roundTrips(b, ended.output)
		measured.sleeps = &sleeps{ended.sleeps.Callers / messages, ended.sleeps.AllThreads / messages}
	}
	return measured, nil
}

var (
	startUpLine    = regexp.MustCompile(`avg: (\d+) ms`)
	matchLine      = regexp.MustCompile(`(?m)^\d+ ([\d.]+) us a message`)
	perftestMedian = regexp.MustCompile(`(?m)^ 8 +\d+ +[\d.]+ +[\d.]+ +([\d.]+)`)
	sockperfMedian = regexp.MustCompile(`percentile 50\.000 = +([\d.]+)`)
	sockperfTrips  = regexp.MustCompile(`\[Total Run\].*ReceivedMessages=([1-9]\d*)`)
	noteLine       = regexp.MustCompile(`(?m)^note: (.*)`)
)

// roundTrips is the batch's iterations, except that sockperf runs for a time and says how far it got.
func roundTrips(b batch, output string) float64 {
	if found := sockperfTrips.FindStringSubmatch(output); found != nil {
		trips, _ := strconv.ParseFloat(found[1], 64) // it is all digits
		return trips
	}
	return float64(b.iterations)
}

func parse(t *test, s setup, b batch, output string) (outcome, error) {
	measured := outcome{figures: map[int]float64{}}
	for _, size := range b.sizes {
		var line *regexp.Regexp
		switch t.toolOf(s).style {
		case osuStartUp:
			line = startUpLine
		case mpicheck:
			line = matchLine
		case perftest:
			line = perftestMedian
		case sockperf:
			line = sockperfMedian
		default:
			line = regexp.MustCompile(fmt.Sprintf(`(?m)^%d(?: +[\d.]+){%d} +([\d.]+)`, size, t.column))
		}
		found := line.FindStringSubmatch(output)
		if found == nil {
			return outcome{}, fmt.Errorf("the program printed no figure for size %d", size)
		}
		figure, err := strconv.ParseFloat(found[1], 64)
		if err != nil {
			return outcome{}, err
		}
		measured.figures[size] = figure
	}
	if found := noteLine.FindStringSubmatch(output); found != nil {
		measured.note = found[1]
	}
	return measured, nil
}

// payload is the least that a launch's processes receive, all together.
func payload(t *test, b batch) uint64 {
	oneWay := uint64(slices.Max(b.sizes) * b.iterations * b.window)
	switch t.style {
	case osuPingPong, osuWindowed:
		return oneWay
	case perftest, pingPong:
		return 2 * oneWay
	case crowd:
		return crowdRanks * oneWay
	case cluster:
		return (ringHosts - 1) * oneWay
	}
	return 0
}

func percentSentOnce(s setup, stats string) (float64, error) {
	totals, err := statsdir.Read(stats)
	link := totals.Links[s.link]
	return 100 - 100*float64(link.Retransmits)/float64(link.RxOpFrames), err
}

// checkCounters catches a program that took another transport or link, and a peer that took odl.
func (r *runner) checkCounters(t *test, s setup, b batch, stats string) error {
	totals, err := statsdir.Read(stats)
	if err != nil {
		return err
	}
	if s.link == "" {
		for name, link := range totals.Links {
			if link.RxOpFrames > 0 {
				return fmt.Errorf("odl's counters show the peer's traffic on %s: %+v", name, totals)
			}
		}
		return nil
	}
	link := totals.Links[s.link]
	shown := link.RxPayload
	if len(r.hosts) > 0 { // the other host's counters are not here
		shown = link.TxBytes + link.RxBytes
	}
	if link.RxBytes == 0 || shown < payload(t, b) {
		return fmt.Errorf("odl's counters do not show %d bytes on %s: %+v", payload(t, b), s.link, totals)
	}
	return nil
}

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
	"syscall"
	"time"

	"odl/internal/statsdir"
	"odl/mpi-tests/mpijob"
)

// runner starts the measuring programs.
type runner struct {
	options
	launcher mpijob.Launcher
	// osuPrograms maps a name to its path.
	osuPrograms map[string]string
	osuEnv      []string
}

func newRunner(ctx context.Context, o options) (*runner, error) {
	r := &runner{options: o, osuPrograms: map[string]string{}}
	if r.osu == "" {
		prefix, err := exec.CommandContext(ctx, "ci/conda-env.sh", "mpich").Output()
		if err != nil {
			return nil, fmt.Errorf("finding conda-forge's MPICH (give -osu to use your own MPI): %w", err)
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
		return nil, fmt.Errorf("looking for the OSU programs in %s: %w", r.osu, err)
	}
	r.launcher, err = mpijob.NewLauncher(ctx, r.mpirun)
	return r, err
}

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
	if t.style == osuWindowed {
		return []int{2000, 30, 4}[class], []int{64, 64, 8}[class]
	}
	return []int{20_000, 300, 10}[class], 1
}

func (r *runner) batches(t *test) []batch {
	var all []batch
	for i, size := range t.sizes {
		iterations, window := workload(t, size)
		if len(t.sizes) >= curveSizes && size <= 8<<10 {
			iterations /= 4
		}
		iterations = max(int(float64(iterations)*r.effort), 1)
		if n := len(all) - 1; i > 0 && size == 2*t.sizes[i-1] && all[n].iterations == iterations && all[n].window == window {
			all[n].sizes = append(all[n].sizes, size)
		} else {
			all = append(all, batch{[]int{size}, iterations, window})
		}
	}
	return all
}

// program returns the command of one rank.
func (r *runner) program(t *test, s setup, b batch) []string {
	switch t.style {
	case crosstraffic:
		return append([]string{filepath.Join(r.build, "test/crosstraffic"), "-trips", strconv.Itoa(b.iterations)}, s.args...)
	case mpicheck:
		return append([]string{r.mpicheck}, s.args...)
	}
	command := slices.Concat(r.osuEnv, []string{r.osuPrograms[t.program]}, t.args)
	if t.hasSizes() {
		command = append(command, "-m", fmt.Sprintf("%d:%d", b.sizes[0], slices.Max(b.sizes)),
			"-i", strconv.Itoa(b.iterations), "-x", strconv.Itoa(b.iterations/10+1))
	}
	if t.style == osuWindowed {
		command = append(command, "-W", strconv.Itoa(b.window))
	}
	return command
}

// command returns the whole command line. Settings travel inside it, so that remote ranks get them.
func (r *runner) command(t *test, s setup, b batch, stats string) []string {
	rank := slices.Concat([]string{"env", "ODL_STATS=" + stats}, s.env)
	if len(r.hosts) == 0 {
		rank = append(rank, "FI_TCP_IFACE=lo", "OMPI_MCA_btl_tcp_if_include=lo")
	} else if network, chosen := os.LookupEnv("FI_TCP_IFACE"); chosen {
		rank = append(rank, "FI_TCP_IFACE="+network)
	}
	rank = append(rank, r.program(t, s, b)...)
	if t.style == crosstraffic {
		return rank
	}
	pretendHosts := 1
	if s.link == "sim" {
		pretendHosts = 2
	}
	job := r.launcher.Command(mpijob.Job{Ranks: mpijob.Ranks(2, pretendHosts, rank...), Hosts: r.hosts, Bind: true})
	if s.link == "" {
		return job
	}
	return append([]string{filepath.Join(r.build, "bin/odl"), "run", "--via", string(s.via), "--"}, job...)
}

// outcome is what one launch measured.
type outcome struct {
	figures map[int]float64
	// note is the program's remark on the conditions.
	note string
}

func (r *runner) run(ctx context.Context, t *test, s setup, b batch) (outcome, error) {
	stats, err := os.MkdirTemp("", "odl-bench")
	if err != nil {
		return outcome{}, err
	}
	defer func() { _ = os.RemoveAll(stats) }()
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()

	words := r.command(t, s, b, stats)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	// A launcher ends its ranks only if it gets the chance.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	if r.verbose {
		fmt.Fprintln(os.Stderr, cmd)
	}
	output, err := cmd.CombinedOutput()
	var measured outcome
	if err = errors.Join(ctx.Err(), err); err == nil {
		measured, err = parse(t, b, string(output))
	}
	if err == nil {
		err = checkCounters(t, s, b, stats)
	}
	if err != nil {
		return outcome{}, fmt.Errorf("%w\n%s\n%s", err, cmd, output)
	}
	return measured, nil
}

var (
	startUpLine = regexp.MustCompile(`avg: (\d+) ms`)
	matchLine   = regexp.MustCompile(`(?m)^\d+ ([\d.]+) us a message`)
	noteLine    = regexp.MustCompile(`(?m)^note: (.*)`)
)

func parse(t *test, b batch, output string) (outcome, error) {
	measured := outcome{figures: map[int]float64{}}
	for _, size := range b.sizes {
		var line *regexp.Regexp
		switch t.style {
		case osuStartUp:
			line = startUpLine
		case mpicheck:
			line = matchLine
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

// checkCounters catches an MPI that took another transport. It sees this host's ranks only.
func checkCounters(t *test, s setup, b batch, stats string) error {
	totals, err := statsdir.Read(stats)
	if err != nil || s.link == "" {
		return err
	}
	var payload uint64
	if t.hasSizes() {
		payload = uint64(slices.Max(b.sizes) * b.iterations * b.window)
	}
	if link := totals.Links[s.link]; link.TxBytes+link.RxBytes <= payload {
		return fmt.Errorf("odl's counters do not show the traffic on %s: %+v", s.link, totals)
	}
	return nil
}

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
)

// curveSizes is how many sizes make a test a curve, with a plot of its own.
const curveSizes = 6

// point is every round's figure for one test, setup and size.
type point struct {
	Setup   string    `json:"setup"`
	Median  float64   `json:"median"`
	Figures []float64 `json:"rounds,omitempty"`
	Notes   []string  `json:"notes,omitempty"`
}

type pointKey struct {
	test, setup string
	size        int
}

type samples map[pointKey]point

func (s samples) add(t *test, setup setup, result outcome) {
	for size, figure := range result.figures {
		key := pointKey{t.name, setup.name, size}
		p := s[key]
		p.Setup, p.Figures = setup.name, append(p.Figures, figure)
		sorted := slices.Sorted(slices.Values(p.Figures))
		p.Median = (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
		if result.note != "" {
			p.Notes = append(p.Notes, result.note)
		}
		s[key] = p
	}
}

// row is a comparison at one size.
type row struct {
	Test    string `json:"test"`
	Link    string `json:"link"`
	Size    int    `json:"bytes"`
	Unit    string `json:"unit"`
	IsRate  bool   `json:"higher_is_better"`
	Subject point  `json:"odl"`
	// Peers has the best first.
	Peers []point `json:"peers"`
	Ratio float64 `json:"ratio"`
	Goal  goal    `json:"goal,omitzero"`
	curve bool
}

// newRow returns false if either side has no figure.
func newRow(t *test, c comparison, size int, measured samples) (row, bool) {
	r := row{Test: t.name, Link: c.link, Size: size, Unit: t.unit, IsRate: t.isRate(), curve: len(t.sizes) >= curveSizes}
	r.Subject = measured[pointKey{t.name, c.subject.name, size}]
	if c.rate > 0 {
		r.Peers = []point{{Setup: "the set rate", Median: c.rate}}
	}
	for _, peer := range c.peers {
		if p := measured[pointKey{t.name, peer.name, size}]; p.Median > 0 {
			r.Peers = append(r.Peers, p)
		}
	}
	if r.Subject.Median == 0 || len(r.Peers) == 0 {
		return row{}, false
	}
	slices.SortFunc(r.Peers, func(a, b point) int { return cmp.Compare(a.Median, b.Median) })
	if r.IsRate {
		slices.Reverse(r.Peers)
	}
	r.Ratio = r.Subject.Median / r.Peers[0].Median
	if size == t.goalSize {
		r.Goal = c.goal
	}
	return r, true
}

func (r row) verdict() string {
	var text string
	var met bool
	switch g := r.Goal; {
	case g.AtLeast > 0:
		text, met = fmt.Sprintf("at least %gx", g.AtLeast), r.Ratio >= g.AtLeast
	case g.AtMost > 0:
		text, met = fmt.Sprintf("at most %gx", g.AtMost), r.Ratio <= g.AtMost
	case g.Excess > 0:
		excess := r.Subject.Median - r.Peers[0].Median
		text, met = fmt.Sprintf("at most %+g, is %+.1f", g.Excess, excess), excess <= g.Excess
	default:
		return ""
	}
	if met {
		return text + ": met"
	}
	return text + ": MISSED"
}

// timePerMessage is in a unit that is the same for all rows of a test.
func (r row) timePerMessage() float64 {
	switch r.Unit {
	case "MB/s":
		return float64(r.Size) / r.Subject.Median
	case "messages/s":
		return 1 / r.Subject.Median
	}
	return r.Subject.Median
}

type report struct {
	Date    time.Time `json:"date"`
	Command []string  `json:"command"`
	CPU     string    `json:"cpu"`
	Cores   int       `json:"cores"`
	MPI     string    `json:"mpi"`
	Hosts   []string  `json:"hosts,omitempty"`
	Rounds  int       `json:"rounds"`
	Rows    []row     `json:"rows"`
}

var cpuModel = regexp.MustCompile(`model name\s*: (.*)`)

func newReport(r *runner, tests []test, measured samples) *report {
	rep := &report{
		Date: time.Now().UTC().Truncate(time.Second), Command: os.Args, CPU: runtime.GOARCH, Cores: runtime.NumCPU(),
		MPI: r.launcher.Version, Hosts: r.hosts, Rounds: r.rounds,
	}
	info, _ := os.ReadFile("/proc/cpuinfo") // the architecture will do where this has no model
	if model := cpuModel.FindSubmatch(info); model != nil {
		rep.CPU = string(model[1])
	}
	for _, t := range tests {
		for _, c := range t.comparisons {
			for _, size := range t.sizes {
				if line, ok := newRow(&t, c, size, measured); ok {
					rep.Rows = append(rep.Rows, line)
				}
			}
		}
	}
	return rep
}

func sizeName(size int) string {
	if size == 0 {
		return "-"
	}
	return units.BytesSize(float64(size))
}

func number(figure float64) string {
	if figure >= 100 {
		return fmt.Sprintf("%.0f", figure)
	}
	return fmt.Sprintf("%.2f", figure)
}

// table is Markdown that also reads well in a terminal.
func (rep *report) table() string {
	lines := []string{"test|size|odl|median|best peer|median|unit|ratio|goal", strings.Repeat("---|", 8) + "---"}
	var remarks []string
	for _, r := range rep.Rows {
		lines = append(lines, fmt.Sprintf("%s|%s|%s|%s|%s|%s|%s|%.2fx|%s", r.Test, sizeName(r.Size),
			r.Subject.Setup, number(r.Subject.Median), r.Peers[0].Setup, number(r.Peers[0].Median), r.Unit, r.Ratio, r.verdict()))
		if len(r.Subject.Notes) > 0 {
			remarks = append(remarks, fmt.Sprintf("%s, by round: %s.", r.Test, strings.Join(r.Subject.Notes, "; ")))
		}
	}

	var text strings.Builder
	fmt.Fprintf(&text, "%s, %d cores; %s; medians of %d interleaved rounds.\n", rep.CPU, rep.Cores, rep.MPI, rep.Rounds)
	if len(rep.Hosts) == 0 {
		text.WriteString("All on one machine: sim is a software cable, and no figure is Thunderbolt's.\n")
	}
	text.WriteString("\n")
	columns := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	for _, line := range lines {
		_, _ = fmt.Fprintf(columns, "| %s\t|\n", strings.ReplaceAll(line, "|", "\t| ")) // a Builder cannot fail
	}
	_ = columns.Flush()
	for _, remark := range append(remarks, rep.steepestSteps()...) {
		text.WriteString("\n" + remark + "\n")
	}
	return text.String()
}

// steepestSteps looks for cliffs: twice the bytes should take little more than twice the time.
func (rep *report) steepestSteps() []string {
	var remarks []string
	for _, curve := range rep.curves() {
		var steepest float64
		var at int
		for i := 1; i < len(curve); i++ {
			step := curve[i].timePerMessage() / curve[i-1].timePerMessage()
			if curve[i].Size == 2*curve[i-1].Size && step > steepest {
				steepest, at = step, curve[i].Size
			}
		}
		if at > 0 {
			remarks = append(remarks, fmt.Sprintf("%s over %s: the steepest doubling, to %s, takes %.2fx the time.",
				curve[0].Test, curve[0].Subject.Setup, sizeName(at), steepest))
		}
	}
	return remarks
}

// curves groups the rows of each comparison that has many sizes.
func (rep *report) curves() [][]row {
	var curves [][]row
	for i, r := range rep.Rows {
		if !r.curve {
			continue
		}
		if i == 0 || rep.Rows[i-1].Test != r.Test || rep.Rows[i-1].Link != r.Link {
			curves = append(curves, nil)
		}
		curves[len(curves)-1] = append(curves[len(curves)-1], r)
	}
	return curves
}

func (rep *report) save(dir string) error {
	encoded, err := json.MarshalIndent(rep, "", "  ")
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "results.json"), append(encoded, '\n'), 0o644),
		os.WriteFile(filepath.Join(dir, "table.md"), []byte(rep.table()), 0o644),
		rep.plotRatios(filepath.Join(dir, "ratios.png")),
		rep.plotCurves(dir),
	)
}

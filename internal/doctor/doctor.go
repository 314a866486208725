// Package doctor finds out why odl does not work on a host, and says how to fix it.
package doctor

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"odl/internal/device"
)

// Verdict is how a step went.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warning" // odl works, but less well than it could
	Broken  Verdict = "broken"
	Skipped Verdict = "skipped"
)

// Finding is the outcome of a step.
type Finding struct {
	Step    string  `json:"step"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
}

func found(verdict Verdict, format string, args ...any) Finding {
	return Finding{Verdict: verdict, Detail: fmt.Sprintf(format, args...)}
}

func (f Finding) fix(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// Print writes the finding for people.
func (f Finding) Print(to io.Writer) {
	fmt.Fprintf(to, "%-8s %-12s %s\n", f.Verdict, f.Step, f.Detail)
	if f.Fix != "" {
		fmt.Fprintf(to, "%-8s %-12s %s\n", "", "  fix:", f.Fix)
	}
}

// Host is the machine to examine.
type Host struct {
	root, libDir string
	devices      []device.Device
	logs         map[string]string // the files of a bundle, by name
}

// NewHost examines the sys, dev, etc and usr under root, with odl's libraries in libDir.
func NewHost(root, libDir string) *Host {
	return &Host{root: root, libDir: libDir, logs: map[string]string{}}
}

type step struct {
	name  string
	check func(*Host) Finding
}

// chain leads from the controller to a cable that is up. Each step needs those before it.
var chain = []step{
	{"controller", (*Host).checkController},
	{"module", (*Host).checkModule},
	{"cable", (*Host).checkCable},
	{"peer", (*Host).checkPeer},
	{"version", (*Host).checkVersion},
	{"ring", (*Host).checkRing},
	{"speed", (*Host).checkSpeed},
}

// installation holds the steps that need no cable, and start no program.
var installation = []step{
	{"permissions", (*Host).checkPermissions},
	{"rdma-core", (*Host).checkVerbs},
	{"libfabric", (*Host).checkLibfabric},
}

// Inspect reports each step that can be checked by looking.
func (h *Host) Inspect(report func(Finding)) {
	run := func(s step) Verdict {
		f := s.check(h)
		f.Step = s.name
		report(f)
		return f.Verdict
	}
	blocker := ""
	for _, s := range chain {
		if blocker != "" {
			report(Finding{Step: s.name, Verdict: Skipped, Detail: "needs the " + blocker})
		} else if run(s) == Broken {
			blocker = s.name
		}
	}
	for _, s := range installation {
		run(s)
	}
}

// Exercise reports the steps that move data: through odl itself, then through each MPI.
func (h *Host) Exercise(ctx context.Context, report func(Finding)) {
	transport := h.checkTransport(ctx)
	transport.Step = "transport"
	report(transport)
	if transport.Verdict == Broken {
		report(Finding{Step: "mpi", Verdict: Skipped, Detail: "needs the transport"})
		return
	}
	h.checkMPIs(ctx, func(f Finding) {
		f.Step = "mpi"
		report(f)
	})
}

// The methods below take and return absolute paths as the examined host sees them.

func (h *Host) path(name string) string { return filepath.Join(h.root, name) }

func (h *Host) exists(name string) bool {
	_, err := os.Stat(h.path(name))
	return err == nil
}

// text returns a file's contents, or nothing if it cannot be read.
func (h *Host) text(name string) string {
	contents, _ := os.ReadFile(h.path(name))
	return strings.TrimSpace(string(contents))
}

func (h *Host) glob(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(h.root), strings.TrimPrefix(pattern, "/")) // the patterns are valid
	for i := range names {
		names[i] = "/" + names[i]
	}
	return names
}

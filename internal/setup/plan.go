// Package setup makes a host ready for a cluster, and undoes that.
package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"odl/internal/device"
	"odl/internal/statefile"
)

const (
	group, module, netModule, service = "rdma", "odl_tb5", "thunderbolt_net", "odl.service"

	journalPath    = "/var/lib/odl/setup.json"
	journalVersion = 1
)

// journal is what setup has changed, as against what it found in place. A change is entered before it is
// made, and undoing looks at the host first, so either can be interrupted and run again.
type journal struct {
	Files       map[string]string `json:"files,omitempty"` // the contents, by path
	MadeGroup   bool              `json:"made_group,omitempty"`
	Members     []string          `json:"members,omitempty"`
	UnloadedNet bool              `json:"unloaded_thunderbolt_net,omitempty"`
	Loaded      bool              `json:"loaded_module,omitempty"`
	Enabled     bool              `json:"enabled_service,omitempty"`
	Started     bool              `json:"started_service,omitempty"`
}

// Host is the machine to change.
type Host struct {
	// Root is the file system's root, and Prefix is where odl is installed.
	Root, Prefix string
	// Run returns what a command prints. An error says what it printed too.
	Run func(command ...string) (string, error)
}

// RunCommand is Host.Run for this machine. It also finds the commands that are not on a user's PATH.
func RunCommand(command ...string) (string, error) {
	program := command[0]
	if _, err := exec.LookPath(program); err != nil {
		program = filepath.Join("/sbin", program)
	}
	output, err := exec.Command(program, command[1:]...).Output()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("%w: %s", err, strings.TrimSpace(string(exit.Stderr)))
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", shellescape.QuoteCommand(command), err)
	}
	return strings.TrimSpace(string(output)), err
}

// Plan is a list of changes that have not yet been made.
type Plan struct {
	Steps []Step
	// Notes say what is left as it is, and what is left for the owner to do.
	Notes []string

	host    Host
	journal journal
}

// Step is one change.
type Step struct {
	Description string
	enter       func(*journal) // nil if there is nothing to undo
	do          func() error
}

func (h Host) newPlan() (*Plan, error) {
	p := &Plan{host: h, journal: journal{Files: map[string]string{}}}
	if err := statefile.Load(h.path(journalPath), journalVersion, &p.journal); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return p, nil
}

func (p *Plan) add(description string, do func() error, enter func(*journal)) {
	p.Steps = append(p.Steps, Step{description, enter, do})
}

func (p *Plan) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// Apply makes the changes in order, and stops at the first that fails.
func (p *Plan) Apply() error {
	for _, step := range p.Steps {
		var err error
		if step.enter != nil {
			step.enter(&p.journal)
			err = statefile.Store(p.host.path(journalPath), journalVersion, p.journal)
		}
		if err == nil {
			err = step.do()
		}
		if err != nil {
			return fmt.Errorf("cannot %s: %w", step.Description, err)
		}
	}
	return nil
}

// command returns a step's action.
func (h Host) command(command ...string) func() error {
	return func() error {
		_, err := h.Run(command...)
		return err
	}
}

// withoutDaemon runs commands with the service stopped, since odld keeps the module in use.
func (h Host) withoutDaemon(commands ...[]string) func() error {
	return func() (err error) {
		if h.serviceState("is-active") == "active" {
			commands = slices.Insert(commands, 0, []string{"systemctl", "stop", service})
			defer func() { err = errors.Join(err, h.command("systemctl", "start", service)()) }()
		}
		for _, command := range commands {
			if _, err := h.Run(command...); err != nil {
				return err
			}
		}
		return nil
	}
}

// modprobe --remove would also unload the thunderbolt driver, which docks and displays need.
var unload, load = []string{"rmmod", module}, []string{"modprobe", module}

func (h Host) path(name string) string { return filepath.Join(h.Root, name) }

func (h Host) exists(name string) bool {
	_, err := os.Lstat(h.path(name))
	return err == nil
}

// text returns a file's contents, or nothing if it cannot be read.
func (h Host) text(name string) string {
	contents, _ := os.ReadFile(h.path(name))
	return string(contents)
}

func (h Host) isLoaded(name string) bool { return h.exists("/sys/module/" + name) }
func (h Host) sparesARing() bool         { return h.text("/sys/module/odl_tb5/parameters/spare_ring") == "Y\n" }
func (h Host) runsSystemd() bool         { return h.exists("/run/systemd/system") }

// runsAJob reports whether a process has a port open.
func (h Host) runsAJob() bool {
	devices, _ := device.List(os.DirFS(h.Root)) // if it is another release's module, rmmod will say that it is in use
	return slices.ContainsFunc(devices, func(d device.Device) bool { return d.Ports > 0 })
}

// serviceState returns systemctl's answer to is-active or is-enabled, which its exit status only repeats.
func (h Host) serviceState(question string) string {
	if !h.runsSystemd() {
		return ""
	}
	answer, _ := h.Run("systemctl", question, service)
	return answer
}

// members returns those of the group, and whether there is such a group.
func (h Host) members() ([]string, bool) {
	entry, err := h.Run("getent", "group", group)
	list := entry[strings.LastIndex(entry, ":")+1:]
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' }), err == nil
}

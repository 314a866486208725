package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

const (
	bootPath, ringsPath = "/etc/modules-load.d/odl.conf", "/etc/modprobe.d/odl.conf"
	unitPath            = "/etc/systemd/system/" + service

	heading = "# Written by `odl setup`. `odl setup --undo` removes it.\n"
)

// Options are the owner's choices.
type Options struct {
	// Users are to join the group that may use the cables.
	Users              []string
	KeepThunderboltNet bool
}

// Plan finds what the host still lacks. It changes nothing.
func (h Host) Plan(o Options) (*Plan, error) {
	p, err := h.newPlan()
	if err != nil {
		return nil, err
	}
	if _, err := h.Run("modprobe", "--dry-run", module); err != nil {
		return nil, fmt.Errorf("the module is not installed for this kernel; run `odl doctor` for the fix: %w", err)
	}
	if err := p.planGroup(o.Users); err != nil {
		return nil, err
	}
	p.planFile(bootPath, module+"\n", "load the module at boot, which opens this host to its cables")
	takeRings := false
	if !o.KeepThunderboltNet {
		takeRings = p.planFile(ringsPath, "options odl_tb5 spare_ring=0\nblacklist thunderbolt_net\n",
			"give odl both ring pairs, and keep thunderbolt-net from loading")
	} else if _, ours := p.journal.Files[ringsPath]; ours && h.exists(ringsPath) {
		p.note("%s still keeps thunderbolt-net from loading. Run `sudo odl setup --undo` first.", ringsPath)
	}
	p.planModule(takeRings)
	return p, p.planService()
}

func (p *Plan) planGroup(users []string) error {
	h := p.host
	if _, exists := h.members(); !exists {
		p.add("make the group "+group, h.command("groupadd", "--system", group), func(j *journal) { j.MadeGroup = true })
	}
	for _, user := range slices.Compact(slices.Sorted(slices.Values(users))) {
		groups, err := h.Run("id", "--name", "--groups", "--", user)
		if err != nil {
			return fmt.Errorf("there is no user %q: %w", user, err)
		}
		if user == "root" || slices.Contains(strings.Fields(groups), group) {
			continue
		}
		p.add(fmt.Sprintf("add %s to the group %s, which may use the cables", user, group), h.command("gpasswd", "--add", user, group),
			func(j *journal) {
				if !slices.Contains(j.Members, user) {
					j.Members = append(j.Members, user)
				}
			})
		p.note("%s must log in again to be in the group.", user)
	}
	return nil
}

// planFile reports whether the file will have those contents. One that the owner has written is left alone.
func (p *Plan) planFile(path, contents, purpose string) bool {
	h := p.host
	contents = heading + contents
	if written, ours := p.journal.Files[path]; h.text(path) == contents {
		return true
	} else if h.exists(path) && (!ours || h.text(path) != written) {
		p.note("%s is not as setup writes it, and is left alone. Setup would use it to %s.", path, purpose)
		return false
	}
	p.add(fmt.Sprintf("write %s: %s", path, purpose), func() error {
		dir := filepath.Dir(h.path(path))
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return renameio.WriteFile(h.path(path), []byte(contents), 0o644, renameio.WithTempDir(dir), renameio.IgnoreUmask())
	}, func(j *journal) { j.Files[path] = contents })
	return true
}

func (p *Plan) planModule(takeRings bool) {
	h := p.host
	unloadNet := takeRings && h.isLoaded(netModule)
	// A module takes its rings when a cable logs in. One with no hosts is of a release that does not forward.
	reload := h.isLoaded(module) && (unloadNet || takeRings && h.sparesARing() || !h.exists("/sys/class/misc/odl_host0"))
	if reload && h.runsAJob() {
		p.note("A job is using the module, so the modules stay as they are. Run setup again when it has ended, or reboot.")
		return
	}
	if unloadNet {
		p.add("unload thunderbolt-net, which ends every connection over its interfaces", h.command("rmmod", netModule),
			func(j *journal) { j.UnloadedNet = true })
	}
	if reload {
		p.add("reload the module, which takes this host's cables down for a moment", h.withoutDaemon(unload, load), nil)
	} else if !h.isLoaded(module) {
		p.add("load the module now", h.command(load...), func(j *journal) { j.Loaded = true })
	}
}

func (p *Plan) planService() error {
	h := p.host
	odld := filepath.Join(h.Prefix, "bin/odld")
	enabled := h.serviceState("is-enabled")
	if !h.runsSystemd() || enabled == "masked" {
		p.note("systemd is not running, or %s is masked. For a cluster, have your init system run %s as root.", service, odld)
		return nil
	}
	// systemd looks for units and programs in these two prefixes only.
	if h.Prefix != "/usr" && h.Prefix != "/usr/local" {
		if strings.ContainsAny(odld, "\"'\\\n") {
			return fmt.Errorf("systemd cannot start %q: install odl in a prefix without quotes or backslashes", odld)
		}
		unit, err := os.ReadFile(h.path(filepath.Join(h.Prefix, "lib/systemd/system", service)))
		if err != nil {
			return fmt.Errorf("the installation is incomplete: %w", err)
		}
		start := `ExecStart="` + strings.ReplaceAll(odld, "%", "%%") + `"`
		p.planFile(unitPath, strings.Replace(string(unit), "ExecStart=odld", start, 1), "run "+odld+" as root")
	}
	if enabled != "enabled" {
		p.add("enable "+service+", which finds the routes and gives odl0 its addresses", h.command("systemctl", "enable", service),
			func(j *journal) { j.Enabled = true })
	}
	if h.serviceState("is-active") != "active" {
		p.add("start "+service, h.command("systemctl", "start", service), func(j *journal) { j.Started = true })
	}
	return nil
}

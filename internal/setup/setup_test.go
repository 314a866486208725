package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// machine is a tree of files with stand-ins for the commands. The rig's cluster-ring scenario runs the real ones.
type machine struct {
	Host
	t               require.TestingT
	hasGroup        bool
	members         []string
	enabled, active bool
	changes         int // the commands so far that were no question
	failAt          int // the one of those that fails
}

func newMachine(t require.TestingT, root string) *machine {
	m := &machine{t: t}
	m.Host = Host{Root: root, Prefix: "/usr", Run: m.run}
	m.write("/run/systemd/system/unit", "")
	return m
}

func (m *machine) write(path, contents string) {
	require.NoError(m.t, os.MkdirAll(filepath.Dir(m.path(path)), 0o755))
	require.NoError(m.t, os.WriteFile(m.path(path), []byte(contents), 0o644))
}

func (m *machine) answer(line string) (answer string, ok, isQuestion bool) {
	switch user, asksUser := strings.CutPrefix(line, "id --name --groups -- "); {
	case asksUser && slices.Contains(m.members, user):
		return user + " rdma", true, true
	case asksUser:
		return user, user != "nobody-here", true
	case line == "getent group rdma":
		return "rdma:x:107:" + strings.Join(m.members, ","), m.hasGroup, true
	case line == "systemctl is-enabled odl.service":
		return map[bool]string{true: "enabled", false: "disabled"}[m.enabled], m.enabled, true
	case line == "systemctl is-active odl.service":
		return map[bool]string{true: "active", false: "inactive"}[m.active], m.active, true
	case line == "modprobe --dry-run odl_tb5":
		return "", !m.exists("/no-module"), true
	}
	return "", false, false
}

func (m *machine) run(command ...string) (string, error) {
	line, refused := strings.Join(command, " "), errors.New("refused")
	if answer, ok, isQuestion := m.answer(line); isQuestion && ok {
		return answer, nil
	} else if isQuestion {
		return answer, refused
	}
	m.changes++
	if m.changes == m.failAt {
		return "", refused
	}
	switch {
	case line == "groupadd --system rdma" && !m.hasGroup, line == "groupdel rdma" && m.hasGroup:
		m.hasGroup = !m.hasGroup
	case strings.HasPrefix(line, "gpasswd --add") && m.hasGroup:
		m.members = append(m.members, command[2])
	case strings.HasPrefix(line, "gpasswd --delete") && slices.Contains(m.members, command[2]):
		m.members = slices.DeleteFunc(m.members, func(user string) bool { return user == command[2] })
	case line == "systemctl enable odl.service", line == "systemctl disable odl.service":
		m.enabled = command[1] == "enable"
	case line == "systemctl start odl.service", line == "systemctl stop odl.service":
		m.active = command[1] == "start"
	case line == "modprobe odl_tb5":
		m.loadModule()
	case line == "modprobe thunderbolt_net":
		m.write("/sys/module/thunderbolt_net/refcnt", "0")
	case line == "rmmod thunderbolt_net", line == "rmmod odl_tb5" && !m.active:
		return "", os.RemoveAll(m.path("/sys/module/" + command[1]))
	default:
		require.FailNow(m.t, "a real host would refuse", line)
	}
	return "", nil
}

func (m *machine) loadModule() {
	spare := map[bool]string{true: "N\n", false: "Y\n"}[strings.Contains(m.text(ringsPath), "options odl_tb5 spare_ring=0\n")]
	m.write("/sys/module/odl_tb5/parameters/spare_ring", spare)
	require.NoError(m.t, os.MkdirAll(m.path("/sys/class/misc/odl_host0"), 0o755))
}

// state is everything that setup might change.
func (m *machine) state() map[string]string {
	state := map[string]string{"commands": fmt.Sprint(m.hasGroup, m.members, m.enabled, m.active)}
	require.NoError(m.t, fs.WalkDir(os.DirFS(m.Root), ".", func(path string, entry fs.DirEntry, err error) error {
		if !entry.IsDir() {
			state[path] = m.text(path)
		}
		return err
	}))
	return state
}

func (m *machine) plan(o Options) *Plan {
	before := m.state()
	p, err := m.Plan(o)
	require.NoError(m.t, err)
	require.Equal(m.t, before, m.state(), "planning has changed the host")
	return p
}

func (m *machine) undo() (*Plan, error) {
	p, err := m.PlanUndo()
	require.NoError(m.t, err)
	return p, p.Apply()
}

func TestAnyHostIsSetUpAndPutBack(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		m := newMachine(r, t.TempDir())
		m.enabled, m.active, m.hasGroup = rapid.Bool().Draw(r, "enabled"), rapid.Bool().Draw(r, "active"), rapid.Bool().Draw(r, "group")
		if m.hasGroup {
			m.members = rapid.SliceOfDistinct(rapid.SampledFrom([]string{"one", "other"}), rapid.ID).Draw(r, "members")
		}
		for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{module, netModule}), rapid.ID).Draw(r, "modules") {
			require.NoError(r, m.command("modprobe", name)())
		}
		o := Options{Users: []string{"one", "two", "root", "two"}, KeepThunderboltNet: rapid.Bool().Draw(r, "keep")}
		before, hadNet := m.state(), m.isLoaded(netModule)

		require.NoError(r, m.plan(o).Apply())
		require.True(r, m.enabled && m.active && m.isLoaded(module))
		require.Subset(r, m.members, []string{"one", "two"})
		require.Contains(r, m.text(bootPath), "\nodl_tb5\n")
		require.Equal(r, o.KeepThunderboltNet, m.sparesARing())
		require.Equal(r, o.KeepThunderboltNet && hadNet, m.isLoaded(netModule))
		require.Empty(r, m.plan(o).Steps)

		_, err := m.undo()
		require.NoError(r, err)
		require.Equal(r, before, m.state())
		again, _ := m.undo()
		require.Empty(r, again.Steps)
	})
}

func TestEitherWayGoesOnAfterAFailure(t *testing.T) {
	for failAt := 1; failAt <= 12; failAt++ {
		m := newMachine(t, t.TempDir())
		require.NoError(t, m.command("modprobe", netModule)())
		before, o := m.state(), Options{Users: []string{"one"}}
		m.changes, m.failAt = 0, failAt
		setupFailure := m.plan(o).Apply()
		require.NoError(t, m.plan(o).Apply())
		_, undoFailure := m.undo()
		require.ErrorContains(t, errors.Join(setupFailure, undoFailure), "refused")
		_, err := m.undo()
		require.NoError(t, err)
		require.Equal(t, before, m.state())
	}
}

func TestTheOwnersFilesAreLeftAlone(t *testing.T) {
	m := newMachine(t, t.TempDir())
	m.write(ringsPath, "options odl_tb5 rails=1\n")
	p := m.plan(Options{})
	require.Contains(t, p.Notes[0], ringsPath+" is not as setup writes it")
	require.NoError(t, p.Apply())
	m.write(bootPath, "odl_tb5\nother\n")
	p, err := m.undo()
	require.NoError(t, err)
	require.Equal(t, []string{bootPath + " has been edited, and is left alone."}, p.Notes)
	require.Equal(t, []string{"options odl_tb5 rails=1\n", "odl_tb5\nother\n"}, []string{m.text(ringsPath), m.text(bootPath)})
}

func TestAJobKeepsItsModule(t *testing.T) {
	m := newMachine(t, t.TempDir())
	m.loadModule()
	for _, name := range strings.Fields(`state reason loopback host peer_host uuid peer_uuid peer_name peer_vendor version
		peer_version lane_gbps lanes rails ports statistics/logins`) {
		m.write("/sys/class/odl_tb5/odl_tb5_0/"+name, "1\n")
	}
	p := m.plan(Options{})
	require.Contains(t, p.Notes[0], "A job is using the module")
	require.NoError(t, p.Apply())
	require.True(t, m.sparesARing())
}

func TestAnotherPrefixGetsAUnit(t *testing.T) {
	unit, err := os.ReadFile("../../cmd/odld/odl.service")
	require.NoError(t, err)
	m := newMachine(t, t.TempDir())
	m.Prefix = "/srv/100% mine"
	m.write(m.Prefix+"/lib/systemd/system/odl.service", string(unit))
	require.NoError(t, m.plan(Options{}).Apply())
	require.Contains(t, m.text(unitPath), "\nExecStart=\"/srv/100%% mine/bin/odld\"\n")
}

func TestWithoutSystemdTheDaemonIsLeftToTheOwner(t *testing.T) {
	m := newMachine(t, t.TempDir())
	require.NoError(t, os.RemoveAll(m.path("/run")))
	p := m.plan(Options{})
	require.Contains(t, p.Notes[0], "/usr/bin/odld")
	require.NoError(t, p.Apply())
	require.False(t, m.enabled || m.active)
}

func TestRefusals(t *testing.T) {
	for says, spoil := range map[string]func(*machine, *Options){
		"the module is not installed":    func(m *machine, _ *Options) { m.write("/no-module", "") },
		`there is no user "nobody-here"`: func(_ *machine, o *Options) { o.Users = []string{"nobody-here"} },
		"has format version 2":           func(m *machine, _ *Options) { m.write(journalPath, `{"version": 2, "state": []}`) },
		"setup.json is damaged":          func(m *machine, _ *Options) { m.write(journalPath, `{"vers`) },
		"without quotes":                 func(m *machine, _ *Options) { m.Prefix = "/srv/Jo's" },
	} {
		m, o := newMachine(t, t.TempDir()), Options{}
		spoil(m, &o)
		_, err := m.Plan(o)
		require.ErrorContains(t, err, says)
	}
}

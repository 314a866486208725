package packaging_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

func runMake(t *testing.T, dir string, env []string, args ...string) {
	testrun.Run(t, testrun.Command{Args: append([]string{"make"}, args...), Dir: dir, Env: env, Deadline: 10 * time.Minute})
}

// stage runs a target under a DESTDIR. SUDO_USER keeps it from building under the other tests' feet.
func stage(t *testing.T, destdir string, args ...string) {
	runMake(t, testrun.Root(t), []string{"SUDO_USER=someone"}, append(args, "DESTDIR="+destdir, "SYSTEM_LIBDIR=/usr/lib64")...)
}

func tree(t *testing.T, dir string) (paths []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths
}

// job returns a two-rank job of an installation's probe, and the environment that it needs.
func job(t *testing.T, prefix string, env ...string) testrun.Command {
	return testrun.Command{Env: env, Args: []string{
		testrun.Tool(t, "mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo",
		"--mca", "btl_tcp_if_include", "lo", "-n", "2", prefix + "/lib/odl/mpi-probe", "libmpi.so.40",
	}}
}

func TestInstallationOutlivesItsSource(t *testing.T) {
	if _, err := os.Stat(filepath.Join(testrun.Root(t), ".git")); err != nil {
		testrun.Unavailable(t, "the source tree is not a git clone")
	}
	clone, prefix := filepath.Join(t.TempDir(), "odl"), filepath.Join(t.TempDir(), "Jo's tools")
	testrun.Run(t, testrun.Command{Args: []string{"git", "clone", "--quiet", "file://" + testrun.Root(t), clone}})
	runMake(t, clone, nil, "install", "PREFIX="+prefix, "SYSTEM_LIBDIR=")
	require.NoError(t, os.RemoveAll(clone))

	stats := testrun.NewStats(t)
	command := job(t, prefix, stats.Env(), "ODL_LINK=sim")
	command.Args = append([]string{prefix + "/bin/odl", "run", "--"}, command.Args...)
	assert.Contains(t, testrun.Run(t, command), "rank 1 checked")
	stats.RequireBytes("sim", 2*256<<10)

	stats = testrun.NewStats(t)
	assert.Equal(t, "hello\n", testrun.Run(t, testrun.Command{
		Env: []string{"PYTHONPATH=" + prefix + "/lib/odl/python", stats.Env(), "ODL_LINK=sim"},
		Args: []string{testrun.Tool(t, "python3"), "-c", `import odl_tb5
with odl_tb5.listen("localhost:0") as listener, odl_tb5.dial(listener.address) as a, listener.accept() as b:
    a.send(b"hello")
    print(b.receive(5).decode())`},
	}))
	stats.RequireBytes("sim", 5)
}

func TestTheCommandAndTheLibraryGiveOneVersion(t *testing.T) {
	version := testrun.Run(t, testrun.Command{
		Args: []string{testrun.Tool(t, "pkg-config"), "--modversion", "odl_tb5"},
		Env:  []string{"PKG_CONFIG_PATH=" + testrun.Built(t, "lib/pkgconfig")},
	})
	assert.Regexp(t, `^\d+\.\d+`, version)
	assert.Equal(t, "odl version "+version, testrun.Run(t, testrun.Command{Args: []string{testrun.Built(t, "bin/odl"), "--version"}}))
}

func TestUninstallRemovesOnlyOurs(t *testing.T) {
	destdir := t.TempDir()
	require.NoError(t, os.MkdirAll(destdir+"/opt/bin", 0o755))
	require.NoError(t, os.WriteFile(destdir+"/opt/bin/other", nil, 0o644))
	before := tree(t, destdir)

	stage(t, destdir, "install", "PREFIX=/opt")
	stage(t, destdir, "install", "PREFIX=/opt/")
	assert.Subset(t, tree(t, destdir), []string{
		"opt/bin/odl_tb5_cli", "opt/share/man/man1/odl.1", "opt/share/bash-completion/completions/odl",
		"opt/share/doc/odl/docs/performance.png", "opt/bin/odld", "opt/lib/systemd/system/odl.service",
		"opt/include/odl_tb5/odl_tb5.h", "etc/libibverbs.d/odl_tb5.driver", "usr/lib64/libibverbs/libodl_tb5-rdmav34.so",
	})
	require.FileExists(t, destdir+"/opt/lib/python3/dist-packages/odl_tb5/py.typed")
	require.NoError(t, os.Mkdir(destdir+"/opt/lib/odl/python/odl_tb5/__pycache__", 0o755))
	stage(t, destdir, "uninstall", "PREFIX=/opt")
	assert.Equal(t, before, tree(t, destdir))

	stage(t, destdir, "install", "PREFIX=/opt")
	stage(t, destdir, "install", "PREFIX=/srv")
	stage(t, destdir, "uninstall", "PREFIX=/opt")
	target, err := os.Readlink(destdir + "/usr/lib64/libfabric/libodl-fi.so")
	require.NoError(t, err, "the later installation lost its link")
	assert.Equal(t, "/srv/lib/libfabric/libodl-fi.so", target)
}

// The variables stand for the links that an installation by root makes. check.sh tests those.
func TestJobThatDidNotAskStartsNoGoRuntime(t *testing.T) {
	prefix := testrun.Built(t, ".")
	if cables, _ := filepath.Glob("/dev/odl_tb5_*"); len(cables) > 0 {
		t.Skip("this host has a cable")
	}
	jobs := map[string]testrun.Command{
		"fi_info":  {Args: []string{testrun.Tool(t, "fi_info")}},
		"Open MPI": job(t, prefix, "OMPI_MCA_mtl=ofi"),
	}
	t.Run("MPICH", func(t *testing.T) {
		mpich := testrun.Conda(t, "mpich")
		jobs["MPICH"] = testrun.Command{Env: []string{"MPIR_CVAR_CH4_NETMOD=ofi", "FI_TCP_IFACE=lo", "FI_SOCKETS_IFACE=lo"}, Args: []string{
			mpich + "/bin/mpiexec", "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", "-n", "2",
			prefix + "/lib/odl/mpi-probe", mpich + "/lib/libmpi.so.12",
		}}
	})
	for name, command := range jobs {
		without := testrun.Start(t, command).Succeed().Stdout
		traces := t.TempDir()
		command.Env = append(command.Env, "FI_PROVIDER_PATH="+prefix+"/lib/libfabric", "LD_DEBUG=files", "LD_DEBUG_OUTPUT="+traces+"/loaded")
		with := testrun.Start(t, command).Succeed().Stdout
		assert.ElementsMatch(t, strings.Split(without, "\n"), strings.Split(with, "\n"), name)

		var loaded strings.Builder
		for _, trace := range tree(t, traces)[1:] {
			text, err := os.ReadFile(filepath.Join(traces, trace))
			require.NoError(t, err)
			loaded.Write(text)
		}
		assert.True(t, strings.Contains(loaded.String(), "libodl-fi.so"), "%s never met the provider", name)
		assert.False(t, strings.Contains(loaded.String(), "libodl_tb5.so"), "%s loaded the core", name)
	}
}

package ofi

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/fabric"
	"odl/internal/testrun"
)

func providerPath(t *testing.T) string {
	return "FI_PROVIDER_PATH=" + filepath.Dir(testrun.Built(t, "lib/libfabric/libodl-fi.so"))
}

// libfabric2 makes a program that was linked against the system's libfabric use MPICH's.
func libfabric2(t *testing.T) string {
	return "LD_LIBRARY_PATH=" + filepath.Join(testrun.Conda(t, "mpich"), "lib")
}

// runScenarios runs each of client/'s scenarios, which check their own data.
func runScenarios(t *testing.T, link, threading string, env ...string) {
	client := testrun.Built(t, "test/ofi-client")
	for name := range strings.FieldsSeq(testrun.Run(t, testrun.Command{Args: []string{client, "list"}})) {
		t.Run(name, func(t *testing.T) {
			stats := testrun.NewStats(t)
			output := testrun.Run(t, testrun.Command{
				Args: []string{client, name, threading},
				Env:  append([]string{providerPath(t), "FI_PROVIDER=odl", "ODL_LINK=" + link, stats.Env()}, env...),
			})
			stats.RequireBytes(link, 1)
			if name != "killed_peer" && name != "bad_calls" && name != "service" {
				require.Empty(t, output, "nothing went wrong, so nothing is printed")
			}
		})
	}
}

func TestSharedMemory(t *testing.T) { runScenarios(t, "shm", "safe") }

func TestLossyCableWithDeferredReceives(t *testing.T) {
	runScenarios(t, "sim", "domain", "ODL_SIM=loss=0.03,dup=0.01,reorder=0.02,seed=1")
}

func TestLibfabric2(t *testing.T) { runScenarios(t, "shm", "domain", libfabric2(t)) }

func fiInfoRun(t *testing.T, env []string, args ...string) testrun.Result {
	return testrun.Start(t, testrun.Command{
		Args: append([]string{testrun.Tool(t, "fi_info"), "-p", "odl"}, args...),
		Env:  append(env, providerPath(t)),
	}).Wait()
}

func TestListed(t *testing.T) {
	check := func(t *testing.T, env ...string) {
		listed := fiInfoRun(t, env)
		require.Zero(t, listed.Code, listed.Output)
		require.Equal(t, 1, strings.Count(listed.Output, "provider: "), "nothing layers over us: %s", listed.Output)
		require.Contains(t, listed.Output, "provider: odl\n")
		require.Contains(t, listed.Output, "FI_EP_RDM")
	}
	t.Run("system", func(t *testing.T) { check(t) })
	t.Run("libfabric2", func(t *testing.T) { check(t, libfabric2(t)) })
}

func TestUnmetHintsAreNamed(t *testing.T) {
	for want, args := range map[string][]string{
		"ep_attr.type is not FI_EP_RDM":             {"-t", "FI_EP_MSG"},
		"caps has unsupported bits 0x800000000000:": {"-c", "FI_MSG|FI_HMEM"},
		"addr_format":                    {"-a", "FI_SOCKADDR_IN"},
		`domain_attr.name is "eth0"`:     {"-d", "eth0"},
		`service "http" is not a number`: {"-P", "http"},
	} {
		refused := fiInfoRun(t, []string{"FI_PROVIDER=odl", "FI_LOG_LEVEL=warn"}, args...)
		require.Contains(t, refused.Output, "fi_getinfo: -61")
		require.Contains(t, refused.Output, want)
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	refused := fiInfoRun(t, []string{"ODL_LINK=ethernet"})
	require.NotZero(t, refused.Code)
	require.Contains(t, refused.Output, "ODL_LINK")
}

func TestBystanderStartsNoRuntime(t *testing.T) {
	cables, err := fabric.Cables()
	require.NoError(t, err)
	if len(cables) > 0 {
		t.Skip("with a cable, odl offers itself to every program")
	}
	for setting, want := range map[string]string{
		"FI_PROVIDER=^tcp":                      "offered=0 loaded=0\n",
		"FI_PROVIDER=^tcp,odlish":               "offered=0 loaded=0\n",
		"ODL_LOG=error":                         "offered=0 loaded=0\n",
		"FI_PROVIDER=tcp,ODL":                   "offered=1 loaded=1\n",
		"OMPI_MCA_mtl_ofi_provider_include=odl": "offered=1 loaded=1\n",
		"ODL_LINK=shm":                          "offered=1 loaded=1\n",
	} {
		require.Equal(t, want, testrun.Start(t, testrun.Command{
			Args: []string{testrun.Built(t, "test/ofi-client"), "bystander"},
			Env:  []string{providerPath(t), setting},
		}).Succeed().Stdout, setting)
	}
}

func TestServicesAndNodes(t *testing.T) {
	local, err := fabric.LocalHost()
	require.NoError(t, err)
	self, err := os.Hostname()
	require.NoError(t, err)
	for _, node := range []string{"", "LocalHost", "127.0.0.1", "::1", " " + self} {
		for service, port := range map[string]uint16{"": 0, " 7": 7, "4095": 4095, "9228": 1804, "65535": 511} {
			a, err := resolve(node, service)
			require.NoError(t, err)
			require.Equal(t, fabric.Address{Host: local, Port: port}, a)
		}
	}
	_, err = resolve("elsewhere.invalid", "1")
	require.ErrorContains(t, err, "elsewhere.invalid")
	_, err = resolve("", "65536")
	require.ErrorContains(t, err, "65536")
}

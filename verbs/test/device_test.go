// Package test_test checks the verbs device through the preload library, over sim.
package test_test

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
	"odl/verbs/internal/pairtest"
)

const faults = "ODL_SIM=loss=0.03,dup=0.01,reorder=0.01,seed=1"

func verbscheck(s pairtest.Setting, name string, env ...string) testrun.Command {
	env = append(env, "VERBSCHECK_CHILD_HOST=b", "FI_PROVIDER_PATH="+testrun.Built(s.T, "lib/libfabric"))
	return s.Command("a", testrun.Built(s.T, "test/verbs/verbscheck")+" "+name, env...)
}

func TestSemantics(t *testing.T) {
	names := strings.Fields(testrun.Run(t, verbscheck(pairtest.New(t, ""), "")))
	require.NotEmpty(t, names)
	for _, name := range names {
		if name == "connects_by_address" || name == "stopped_target_is_served" {
			continue // the first has a test of its own, and the second needs the module
		}
		for _, c := range []struct {
			name, link string
			env        []string
		}{
			{"shm", "shm", []string{"ODL_LINK=shm"}},
			{"sim", "sim", []string{"ODL_LINK=sim"}},
			{"faults", "sim", []string{"ODL_LINK=sim", faults}},
		} {
			if name == "port_follows_the_cable" && c.name != "sim" {
				continue // it chooses its own cable
			}
			t.Run(name+"/"+c.name, func(t *testing.T) {
				s := pairtest.New(t, "")
				check := verbscheck(s, name, c.env...)
				if c.link == "shm" {
					check.Env = append(check.Env, "VERBSCHECK_CHILD_HOST=a")
				}
				testrun.Run(t, check)
				if name != "registration_is_checked" {
					s.Stats.RequireBytes(c.link, 1)
				}
			})
		}
	}
}

// The library finds an extended queue pair by a flag whose place depends on the release.
func TestExtendedInterfacesOnANewerLibrary(t *testing.T) {
	s := pairtest.New(t, testrun.Conda(t, "rdma65"))
	testrun.Run(t, verbscheck(s, "extended_interfaces"))
}

func TestTracing(t *testing.T) {
	s := pairtest.New(t, "")
	require.Empty(t, testrun.Run(t, verbscheck(s, "state_machine")))

	refusals := testrun.Run(t, verbscheck(s, "state_machine", "ODL_VERBS_DEBUG=1"))
	require.Contains(t, refusals, "there is no transition from RESET to RTR")
	require.NotContains(t, refusals, "ibv_alloc_pd")

	everything := testrun.Run(t, verbscheck(s, "state_machine", "ODL_VERBS_DEBUG= 5"))
	for _, call := range []string{"open_device", "alloc_pd", "reg_mr", "modify_qp", "post_recv", "post_send", "poll_cq"} {
		require.Contains(t, everything, " ibv_"+call)
	}
}

func TestBadSettingIsNamed(t *testing.T) {
	for _, setting := range []string{"ODL_VERBS_DEBUG=6", "ODL_VERBS_DEBUG=all", "ODL_LINK=wire"} {
		result := testrun.Start(t, pairtest.New(t, "").Command("a", "ibv_devinfo", setting)).Wait()
		variable, _, _ := strings.Cut(setting, "=")
		require.NotZero(t, result.Code)
		require.Contains(t, result.Output, variable)
	}
}

func TestDlopenReachesTheDevice(t *testing.T) {
	for _, name := range []string{"libibverbs.so", "libibverbs.so.1"} {
		pairtest.OnEachRelease(t, name, func(s pairtest.Setting) {
			said := testrun.Run(s.T, s.Command("a", testrun.Built(s.T, "test/verbs/loader")+" "+name))
			require.True(s.T, strings.HasPrefix(said, "odl_tb5_0 opens\n"), said)
		})
	}
}

func TestRealCardsStayVisible(t *testing.T) {
	line := testrun.Built(t, "test/verbs/loader") + " " + testrun.Built(t, "test/verbs/mock/libibverbs.so.1")
	require.Equal(t, "odl_tb5_0 opens\ncard_0 opens\nthe card's list is freed\n",
		testrun.Run(t, pairtest.New(t, "").Command("a", line)))
}

// publicCalls returns the name and version of each verbs call that a library exports.
func publicCalls(t *testing.T, path string) (calls []string) {
	library, err := elf.Open(path)
	require.NoError(t, err)
	defer library.Close()
	symbols, err := library.DynamicSymbols()
	require.NoError(t, err)
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC &&
			strings.HasPrefix(s.Version, "IBVERBS_1.") && !s.VersionIndex.IsHidden() {
			calls = append(calls, s.Name+"@"+s.Version)
		}
	}
	slices.Sort(calls)
	return calls
}

// A program that dlopens libibverbs gets our handle, and must find every call in it.
func TestExportsMatchTheLibrary(t *testing.T) {
	theirs := publicCalls(t, filepath.Join(testrun.Conda(t, "rdma65"), "lib/libibverbs.so.1"))
	require.NotEmpty(t, theirs)
	require.Equal(t, theirs, publicCalls(t, testrun.Built(t, "lib/libodl_tb5_verbs.so")))
}

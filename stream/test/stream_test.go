// Package test runs C programs against the built stream API. Each test has a simulated cable of its own.
package test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

func streamcheck(t *testing.T, env []string, args ...string) testrun.Stats {
	stats := testrun.NewStats(t)
	out := testrun.Run(t, testrun.Command{
		Args: append([]string{testrun.Built(t, "test/streamcheck")}, args...),
		Env:  append(env, "ODL_LINK=sim", stats.Env()),
	})
	require.Contains(t, out, "rank 0 passed")
	return stats
}

func TestEveryFunction(t *testing.T) {
	streamcheck(t, nil, "all", "8").RequireBytes("sim", 50<<20)
}

func TestEveryFunctionOverALossyCable(t *testing.T) {
	stats := streamcheck(t, []string{"ODL_SIM=loss=0.03,dup=0.01,reorder=0.01"},
		"all", "9", "9", "ODL_SIM_HOST=left", "ODL_SIM_HOST=right")
	stats.RequireBytes("sim", 50<<20)
	stats.RequireRetransmits("sim")
}

// The cable that is pulled is on one of the two paths.
func TestEveryFunctionByHostNameAcrossARing(t *testing.T) {
	stats := streamcheck(t, []string{"ODL_SIM=loss=0.005", "ODL_SIM_CABLES=north-east,east-south:unplug=300ms,south-west,west-north"},
		"all", "South", " north ", "ODL_SIM_HOST=north", "ODL_SIM_HOST=south")
	stats.RequireBytes("sim", 50<<20)
	stats.RequireRetransmits("sim")
}

func TestAHostThatCannotBeOpenedIsNamed(t *testing.T) {
	result := testrun.Start(t, testrun.Command{
		Args: []string{testrun.Built(t, "test/stream-example"), "me", "nowhere"}, Env: []string{"ODL_SIM_HOST=a", "ODL_SIM_CABLES=a-b"},
	}).Wait()
	require.Equal(t, 1, result.Code)
	require.Contains(t, result.Output, "no cable leads to a host named")
	require.Contains(t, result.Output, "No route to host")
}

func TestMessagesOutliveTheirSender(t *testing.T) {
	streamcheck(t, []string{"ODL_SIM=loss=0.03"}, "farewell", "10").RequireBytes("sim", 1<<20)
}

func TestADeadPeerEndsBlockedCalls(t *testing.T) {
	streamcheck(t, nil, "death", "11").RequireBytes("sim", 50000)
}

func TestAFloodStaysBoundedAndLosesNothing(t *testing.T) {
	streamcheck(t, nil, "flood", "7").RequireBytes("sim", 60<<20)
	streamcheck(t, []string{"ODL_SIM=loss=0.03", "ODL_BUFFER_LIMIT=1M"}, "flood", "7").RequireBytes("sim", 60<<20)
}

func TestABadSettingIsNamed(t *testing.T) {
	result := testrun.Start(t, testrun.Command{
		Args: []string{testrun.Built(t, "test/stream-example"), "alone"}, Env: []string{"ODL_SIM=loss=lots"},
	}).Wait()
	require.Equal(t, 1, result.Code)
	require.Contains(t, result.Output, "ODL_SIM")
}

// The example is built as its comment says, in a moved installation whose path has a space.
func TestTheExampleBuildsWithPkgConfig(t *testing.T) {
	testrun.Tool(t, "pkg-config")
	prefix := filepath.Join(t.TempDir(), "moved prefix")
	testrun.Run(t, testrun.Command{Dir: testrun.Built(t, "."), Args: []string{"sh", "-ec", `
		mkdir "$1"
		cp -a --parents include lib/pkgconfig lib/libodl_tb5.so lib/libodl_tb5.so.0 "$1"
		eval "cc ../stream/example/hello.c -o \"\$1/hello\" $(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs odl_tb5)"`,
		"sh", prefix}})

	stats := testrun.NewStats(t)
	start := func(name string) *testrun.Process {
		return testrun.Start(t, testrun.Command{Args: []string{prefix + "/hello", name}, Env: []string{"ODL_DEVICES=999", stats.Env()}})
	}
	left, right := start("left"), start("right")
	require.Equal(t, "left heard from right\n", left.Succeed().Output)
	require.Equal(t, "right heard from left\n", right.Succeed().Output)
	stats.RequireBytes("sim", 9)
}

func TestBothLibrariesExportWhatTheHeaderDeclaresAndTheCheckCallsIt(t *testing.T) {
	names := func(text string) (found []string) {
		for _, match := range regexp.MustCompile(`(?m)(?:^int |^void \*?| [TU] )(odl_tb5_\w+)`).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return found
	}
	header, err := os.ReadFile(testrun.Built(t, "include/odl_tb5/odl_tb5.h"))
	require.NoError(t, err)
	declared := names(string(header))
	require.Len(t, declared, 28)
	for _, file := range []string{"lib/libodl_tb5.so", "lib/libodl_tb5.so.0", "test/streamcheck"} {
		symbols := testrun.Run(t, testrun.Command{Args: []string{"nm", "-D", testrun.Built(t, file)}})
		require.ElementsMatch(t, declared, names(symbols), file)
	}
}

package testrun

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const roleVariable = "ODL_TEST_ROLE"

// Role returns the role that StartSelf gave this process, or "" in the test's own.
func Role() string { return os.Getenv(roleVariable) }

// StartSelf runs the calling test again in another process, where Role returns role. It is for code that
// needs settings of its own, since the core reads them once.
func StartSelf(t testing.TB, role string, env ...string) *Process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	return Start(t, Command{
		Args: []string{self, "-test.v", "-test.run=" + only},
		Env:  append([]string{roleVariable + "=" + role, "GORACE=atexit_sleep_ms=0"}, env...),
	})
}

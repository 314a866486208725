// Package testrun helps end-to-end tests run what `make test-programs` built: it finds programs,
// runs them under a deadline, and reads the counters that prove traffic went through odl.
// It compiles nothing.
package testrun

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// exitUnavailable is how the scripts in ci/ say that this machine cannot supply something.
const exitUnavailable = 77

var findRoot = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the test is not running inside the source tree")
})

// Root returns the absolute path of the source tree.
func Root(t testing.TB) string {
	t.Helper()
	root, err := findRoot()
	require.NoError(t, err)
	return root
}

// Built returns the absolute path of a product under build/, such as "bin/odl".
// The test fails if it is missing.
func Built(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(t), "build", name)
	_, err := os.Stat(path)
	require.NoError(t, err, "run `make test-programs` first")
	return path
}

// Unavailable skips a test for want of something that a user's machine may lack, and notes it in
// build/skipped.txt, which `make test` prints last. With CI=true the test fails instead.
func Unavailable(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatalf("required in CI: %s", reason)
	}
	path := filepath.Join(Built(t, "."), "skipped.txt")
	list, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	require.NoError(t, err)
	_, err = fmt.Fprintf(list, "SKIPPED %s: %s\n", t.Name(), reason)
	require.NoError(t, errors.Join(err, list.Close()))
	t.Skip(reason)
}

// Tool returns the path of a program on PATH, or calls Unavailable.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Unavailable(t, "%s is not installed (see ci/deps.sh)", name)
	}
	return path
}

// Conda returns the prefix of an environment named in ci/conda-env.sh, creating it on first use,
// or calls Unavailable.
func Conda(t testing.TB, name string) string {
	t.Helper()
	var complaint bytes.Buffer
	script := exec.CommandContext(t.Context(), filepath.Join(Root(t), "ci", "conda-env.sh"), name)
	script.Stderr = &complaint
	prefix, err := script.Output()
	if script.ProcessState.ExitCode() == exitUnavailable {
		Unavailable(t, "%s", strings.TrimSpace(complaint.String()))
	}
	require.NoError(t, err, complaint.String())
	return strings.TrimSpace(string(prefix))
}

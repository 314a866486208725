package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"image/png"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/linktest"
	"odl/internal/testrun"
)

// testPort keeps the tests away from a server that a user has running.
const testPort = "62"

// start runs a command line of build/bin, on the software cable whatever the host has.
func start(t *testing.T, line string, env ...string) *testrun.Process {
	args := strings.Fields(line)
	args[0] = testrun.Built(t, "bin/"+args[0])
	return testrun.Start(t, testrun.Command{Args: args, Env: append(env, "ODL_LINK=sim")})
}

func startServer(t *testing.T, env ...string) *testrun.Process {
	server := start(t, "odl server -p "+testPort, env...)
	server.WaitFor("Listening")
	return server
}

func startClient(t *testing.T, options string, env ...string) *testrun.Process {
	return start(t, "odl client -p "+testPort+" "+options, env...)
}

// startStream returns a client that has finished one trial, and is streaming in the next.
func startStream(t *testing.T) *testrun.Process {
	client := startClient(t, "-t lat,bw -b 64K -i 1 -D 600")
	client.WaitFor("round trips")
	for deadline := time.Now().Add(time.Minute); sentBy(t, client.Pid()) < 10<<20; {
		require.True(t, time.Now().Before(deadline), "odl stat shows no traffic from the client")
	}
	return client
}

func jsonLines[T any](t *testing.T, text string) (values []T) {
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

func TestEveryTestOverALossyCable(t *testing.T) {
	const faults = "ODL_SIM=loss=0.01,dup=0.01,reorder=0.01,seed=1"
	stats, dir := testrun.NewStats(t), t.TempDir()
	server := startServer(t, stats.Env(), faults)
	options := fmt.Sprintf("--test all -b 1,4k/100K -i 100 -D 0.1 --bidir --json -o %[1]s/a.csv --plot %[1]s/a.png", dir)
	results := jsonLines[linktest.Result](t, startClient(t, options, stats.Env(), faults).Succeed().Stdout)
	server.Signal(syscall.SIGTERM)
	assert.NotContains(t, server.Succeed().Output, "odl:")

	const rows = 3 * (2 + 1 + 1 + 1 + 2)
	require.Len(t, results, rows)
	file, err := os.Open(filepath.Join(dir, "a.csv"))
	require.NoError(t, err)
	defer file.Close()
	table, err := csv.NewReader(file).ReadAll()
	require.NoError(t, err)
	require.Len(t, table, 1+rows)
	var payload uint64
	for i, r := range results {
		payload += r.Bytes
		assert.Equal(t, []string{string(r.Test), "sim", strconv.Itoa(r.Size)}, table[1+i][:3])
		assert.Equal(t, r.Messages*uint64(r.Size), r.Bytes)
		if r.RoundTrip == nil {
			assert.Positive(t, r.Gbps, r)
			continue
		}
		assert.EqualValues(t, 100, r.Messages)
		assert.IsNonDecreasing(t, []float64{1e-3, r.RoundTrip.Min, r.RoundTrip.P50, r.RoundTrip.P99, r.RoundTrip.Max})
		assert.Equal(t, r.Test == linktest.LatencyLoad, r.LoadGbps > 0, r)
	}
	stats.RequireBytes("sim", payload)
	stats.RequireRetransmits("sim")

	plot, err := os.Open(filepath.Join(dir, "a.png"))
	require.NoError(t, err)
	defer plot.Close()
	_, err = png.Decode(plot)
	assert.NoError(t, err)
}

func TestOdinLinksSpellings(t *testing.T) {
	for _, dashes := range []string{"", "--"} {
		server := start(t, fmt.Sprintf("odl_tb5_cli %sserver --device 0 -p %s", dashes, testPort))
		server.WaitFor("Listening")
		client := start(t, fmt.Sprintf("odl_tb5_cli %sclient -d 0 -p %s --test bandwidth -b 64K -D 0.05 -q", dashes, testPort)).Succeed()
		assert.Regexp(t, `^test,link,.*\nbandwidth,sim,65536,to-server,.*\n$`, client.Output)
		server.Signal(syscall.SIGINT)
		assert.Regexp(t, `sim +64KiB +to-server`, server.Succeed().Stdout)
	}
}

func TestServerOutlivesItsClients(t *testing.T) {
	server := startServer(t)
	interrupted := startStream(t)
	interrupted.Signal(syscall.SIGINT)
	assert.Equal(t, exitInterrupted, interrupted.Wait().Code)
	server.WaitFor("odl: bandwidth 64KiB")

	killed := startStream(t)
	waiting := startClient(t, "-t lat -i 10")
	waiting.WaitFor("Waiting")
	killed.Signal(syscall.SIGKILL)
	assert.Contains(t, waiting.Succeed().Stdout, "median")

	assert.Contains(t, start(t, "odl server -p "+testPort).Wait().Output, "port 62 is taken")
}

func TestClientKeepsItsResultsWhenTheServerDies(t *testing.T) {
	server := startServer(t)
	client := startStream(t)
	server.Signal(syscall.SIGKILL)
	result := client.Wait()
	assert.Equal(t, exitFailure, result.Code)
	assert.Contains(t, result.Stdout, "median")
	assert.Contains(t, result.Output, "odl: bandwidth 64KiB: the peer is gone")
}

func TestNoServerCostsNoFile(t *testing.T) {
	earlier := filepath.Join(t.TempDir(), "earlier.csv")
	require.NoError(t, os.WriteFile(earlier, []byte("kept"), 0o644))
	result := startClient(t, "-t all -o "+earlier).Wait()
	assert.Equal(t, exitAbsent, result.Code)
	assert.Contains(t, result.Output, "start `odl server`")
	kept, err := os.ReadFile(earlier)
	require.NoError(t, err)
	assert.Equal(t, "kept", string(kept))
}

func TestAFailedRunLeavesThePlotAsItWas(t *testing.T) {
	startServer(t)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/old.png", []byte("kept"), 0o644))
	for _, name := range []string{"old.png", "new.png"} {
		result := startClient(t, fmt.Sprintf("-t lat --plot %[1]s/%[2]s -o %[1]s/missing/a.csv", dir, name)).Wait()
		assert.Contains(t, result.Output, "--output")
	}
	assert.NoFileExists(t, dir+"/new.png")
	kept, err := os.ReadFile(dir + "/old.png")
	require.NoError(t, err)
	assert.Equal(t, "kept", string(kept))
}

func TestUsageErrors(t *testing.T) {
	for line, complaint := range map[string]string{
		"client":                       "--test is required",
		"client -t compress":           `there is no test "compress"`,
		"client -t bw -b 4Q":           `"4q" is not a size`,
		"client -t bw -D 25h":          "at most 24h",
		"client -t lat -i 0":           "--iterations",
		"client -t mimo --streams 65":  "from 1 to 64",
		"client -t all --plot a.gif":   ".png, .svg or .pdf",
		"completion tcsh":              `no completion for "tcsh"`,
		"docter":                       "Did you mean this?",
		"env now":                      `unexpected argument "now"`,
		"server -d eth0":               "such as 0 or odl_tb5_0",
		"server -p 64":                 "from 1 to 63",
		"server now":                   `unexpected argument "now"`,
		"stat --prometheus everywhere": "not PORT or HOST:PORT",
	} {
		result := start(t, "odl "+line).Wait()
		assert.Equal(t, exitUsage, result.Code, line)
		assert.Contains(t, result.Output, complaint)
	}
}

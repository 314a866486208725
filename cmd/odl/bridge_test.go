package main

import (
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

func startBridge(t *testing.T, args ...string) *testrun.Process {
	return testrun.Start(t, testrun.Command{
		Args: append([]string{testrun.Built(t, "bin/odl"), "bridge"}, args...),
		Env:  []string{fmt.Sprintf("ODL_SIM_HOST=bridge%d", os.Getpid())},
	})
}

func TestTheBridgeNamesABadOption(t *testing.T) {
	for complaint, args := range map[string][]string{
		`such as 16G, not "lots"`:   {"--limit", "lots"},
		`such as 16G, not "0"`:      {"--limit", "0"},
		"--max-gb takes a positive": {"--max-gb", "NaN"},
		"not both":                  {"--limit", "1G", "--max-gb", "1"},
		"--no-tcp turns off":        {"--no-tcp", "--bind", "127.0.0.1"},
		`"65536" for "--port"`:      {"--port", "65536"},
	} {
		result := startBridge(t, args...).Wait()
		assert.Equal(t, exitUsage, result.Code, complaint)
		assert.Contains(t, result.Output, complaint)
	}
}

func TestASecondBridgeIsToldOfTheFirst(t *testing.T) {
	first := startBridge(t, "--no-tcp", "--port", "0", "--max-gb", "0.5")
	first.WaitFor("Listening on odl")
	banner := regexp.MustCompile(`^Holding up to 512MiB\nListening on odl \w+:(\d+)\n$`).FindStringSubmatch(first.Output())
	require.NotNil(t, banner, first.Output())

	second := startBridge(t, "--no-tcp", "--port", banner[1], "--limit", " 4 k ").Wait()
	assert.Equal(t, exitFailure, second.Code)
	assert.Contains(t, second.Output, "is another bridge running?")
	first.Signal(syscall.SIGINT)
	first.Succeed()
}

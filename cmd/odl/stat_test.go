package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"odl/internal/traffic"
)

// sentBy asks odl stat how much a running process has sent.
func sentBy(t *testing.T, pid int) (bytes uint64) {
	for _, source := range jsonLines[traffic.Sample](t, start(t, "odl stat --json").Succeed().Stdout)[0].Sources {
		if source.PID == pid {
			bytes += source.TxBytes
		}
	}
	return bytes
}

func TestStatFollowsARunningJob(t *testing.T) {
	startServer(t)
	pid := startStream(t).Pid()

	watch := start(t, "odl stat -n 0.5")
	watch.WaitFor(fmt.Sprintf("odl[%d]", pid))
	watch.Signal(syscall.SIGINT)
	assert.Regexp(t, fmt.Sprintf(`odl\[%d\] +sim +[0-9.]+[MG]iB +\S+ +\d+ +\d+ +\d+\.\d\d `, pid), watch.Succeed().Stdout)

	exporter := start(t, "odl stat --prometheus 0")
	exporter.WaitFor("/metrics")
	url := regexp.MustCompile(`http://127\.0\.0\.1:\d+/metrics`).FindString(exporter.Output())
	require.NotEmpty(t, url, "it is not on loopback: %s", exporter.Output())
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Regexp(t, fmt.Sprintf(`odl_process_tx_bytes_total\{command="odl",link="sim",pid="%d"\} [1-9]`, pid), string(metrics))
}

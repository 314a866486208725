package progress

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestHubDoesNotSleepOnTheOnlyP(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	hub, err := NewHub()
	require.NoError(t, err)
	defer hub.Close()
	poller, err := hub.NewPoller()
	require.NoError(t, err)
	defer poller.Close()

	events := make(chan Event, 1)
	for range 3 {
		go hub.Wait(true, func(e Event) { events <- e })
		require.Eventually(t, func() bool {
			stacks := make([]byte, 1<<20)
			return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "[IO wait]")
		}, time.Minute, time.Millisecond)
		poller.WakeAt(0)
		require.Equal(t, poller.Number, (<-events).Poller)
	}
}

package verbs

// #include "objects.h"
import "C"

import "sync/atomic"

// The core's progress thread keeps away while the program polls, and notices only after some
// milliseconds that it has stopped. Verbs has no call for "I am about to wait", so two signs
// stand for it:
//
//   - A program arms a queue, polls it until it is empty, and then sleeps on its channel.
//   - A program polls the completion of its last RDMA WRITE, and then watches its own memory.
var (
	armedQueues atomic.Int32
	// pollsBeforeSleep counts down from each arming. A program that polls for longer is spinning.
	pollsBeforeSleep atomic.Int32
	writesDrained    atomic.Bool
)

const drainingPolls = 32

func expectSleep() {
	pollsBeforeSleep.Store(drainingPolls)
	if endpoint := device.endpoint.Load(); endpoint != nil {
		endpoint.Idle()
	}
}

func aboutToWait() bool {
	if writesDrained.Load() {
		writesDrained.Store(false)
		return true
	}
	return armedQueues.Load() > 0 && pollsBeforeSleep.Load() > 0 && pollsBeforeSleep.Add(-1) >= 0
}

//export odl_verbs_progress
func odl_verbs_progress() {
	var ignored C.int
	defer contain(&ignored)
	if endpoint := device.endpoint.Load(); endpoint != nil {
		endpoint.Progress()
		if aboutToWait() {
			endpoint.Idle()
		}
	}
}

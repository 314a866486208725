// Package job is what cablecost and its two ends say to each other.
package job

import "time"

// The transports that an end can use.
const (
	Polling  = "odl, polling"
	Sleeping = "odl, sleeping"
	// GPU polls, and has its long buffers in /dev/odl_fakegpu.
	GPU = "odl, GPU"
	TCP = "TCP"
)

// The workloads. Write and Read are one-sided, and like Stream move long buffers from host a to host b.
const (
	Stream    = "1 MiB streamed"
	Write     = "1 MiB written"
	Read      = "1 MiB read"
	RoundTrip = "8-byte round trip"
	IdlePoll  = "idle poll"
)

// The sizes of buffers.
const (
	Long  = 1 << 20
	Short = 8
)

// Window is how many messages of a stream are outstanding. With one, nothing would move while the receiver checks.
const Window = 4

// Workload is something to do a number of times.
type Workload struct {
	Name  string
	Count int
	// IsAligned has long buffers start a page at both ends. Otherwise only the destination does.
	IsAligned bool
}

// DeliveredBytes counts the payload.
func (w Workload) DeliveredBytes() uint64 {
	return uint64(w.Count * map[string]int{Stream: Long, Write: Long, Read: Long, RoundTrip: 2 * Short}[w.Name])
}

// Result is what a workload has cost one end.
type Result struct {
	Elapsed     time.Duration
	CopiedBytes uint64
	// Pages is in an end's first result alone: the physical pages of the long buffer that it sends from or receives into.
	Pages []uint64
}

package daemon

import (
	"regexp"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"odl/fabric"
)

var collectiveLibrary = regexp.MustCompile(`/lib[nr]ccl[^/]*$`)

// rcclStats adds up the counters of this user's running processes that have loaded NCCL, RCCL or their plugin.
type rcclStats struct {
	Active  bool   `json:"active"`
	TxBytes uint64 `json:"tx_bytes"`
	RxBytes uint64 `json:"rx_bytes"`
	// TxOps and RxOps count frames.
	TxOps uint64 `json:"tx_ops"`
	RxOps uint64 `json:"rx_ops"`
	// Uptime is the age of the oldest process.
	Uptime int64 `json:"uptime_sec"`
}

func readRcclStats() (sum rcclStats, err error) {
	processes, err := fabric.Survey()
	for _, stats := range processes {
		started, ok := collectiveStart(stats.PID)
		if !ok {
			continue
		}
		sum.Active, sum.Uptime = true, max(sum.Uptime, time.Now().Unix()-started)
		for _, link := range stats.Links {
			sum.TxBytes += link.TxBytes
			sum.RxBytes += link.RxBytes
			sum.TxOps += link.TxFrames
			sum.RxOps += link.RxFrames
		}
	}
	return sum, err
}

// collectiveStart returns when a process started, if it has such a library and has not just ended.
func collectiveStart(pid int) (seconds int64, ok bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	mappings, _ := process.ProcMaps()
	stat, err := process.Stat()
	if err != nil || !slices.ContainsFunc(mappings, func(m *procfs.ProcMap) bool { return collectiveLibrary.MatchString(m.Pathname) }) {
		return 0, false
	}
	started, err := stat.StartTime()
	return int64(started), err == nil
}

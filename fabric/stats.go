package fabric

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/link"
	"odl/fabric/internal/link/local"
)

// LinkStats counts a process's traffic on one link. Bytes include frame headers.
type LinkStats struct {
	TxBytes     uint64 `json:"tx_bytes"`
	RxBytes     uint64 `json:"rx_bytes"`
	TxFrames    uint64 `json:"tx_frames"`
	RxFrames    uint64 `json:"rx_frames"`
	Retransmits uint64 `json:"retransmits"`
	// Refused counts frames that were malformed or belonged to no connection.
	Refused uint64 `json:"refused"`
}

func (s *LinkStats) add(other *LinkStats) {
	s.TxBytes += other.TxBytes
	s.RxBytes += other.RxBytes
	s.TxFrames += other.TxFrames
	s.RxFrames += other.RxFrames
	s.Retransmits += other.Retransmits
	s.Refused += other.Refused
}

// Stats are a process's counters, as ODL_STATS stores them.
type Stats struct {
	PID   int                  `json:"pid"`
	Links map[string]LinkStats `json:"links"`
}

// LocalStats returns this process's counters.
func LocalStats() Stats {
	process.Lock()
	defer process.Unlock()
	totals := process.retired
	for _, e := range openEndpoints() {
		e.mu.Lock()
		for kind := range totals {
			totals[kind].add(&e.stats[kind])
		}
		e.mu.Unlock()
	}
	stats := Stats{PID: os.Getpid(), Links: map[string]LinkStats{}}
	for kind, total := range totals {
		if total != (LinkStats{}) {
			stats.Links[link.Kind(kind).String()] = total
		}
	}
	return stats
}

var storing sync.Mutex

// storeStats runs as each endpoint closes, so a process that ends with _exit still leaves its file.
func storeStats() {
	s, _ := readSettings()
	if s.StatsDir == "" {
		return
	}
	storing.Lock()
	defer storing.Unlock()
	text, _ := json.Marshal(LocalStats())
	path := filepath.Join(s.StatsDir, fmt.Sprintf("odl-%d.json", os.Getpid()))
	if err := errors.Join(os.MkdirAll(s.StatsDir, 0o777), os.WriteFile(path, append(text, '\n'), 0o666)); err != nil {
		Log().Error("cannot write to ODL_STATS", zap.Error(err))
	}
}

const statsSockets = "stats/"

// serveStats answers Survey for the rest of the process's life.
var serveStats = sync.OnceFunc(func() {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: local.SocketName(statsSockets + strconv.Itoa(os.Getpid()))})
	if err != nil {
		Log().Info("odl stat will not see this process", zap.Error(err))
		return
	}
	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			if sameUser(conn) {
				_ = json.NewEncoder(conn).Encode(LocalStats())
			}
			_ = conn.Close()
		}
	}()
})

func sameUser(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) { _, err = local.Neighbour(int(fd)) }) == nil && err == nil
}

// Survey returns the counters of this user's running processes that have opened an endpoint.
func Survey() ([]Stats, error) {
	sockets, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	names := slices.DeleteFunc(strings.Fields(string(sockets)), func(word string) bool {
		return !strings.HasPrefix(word, local.SocketName(statsSockets))
	})
	slices.Sort(names)
	var all []Stats
	for _, name := range slices.Compact(names) {
		if stats, ok := askStats(name); ok {
			all = append(all, stats)
		}
	}
	return all, nil
}

// askStats gives up on a process that has just ended, or is stopped.
func askStats(name string) (stats Stats, ok bool) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
	if err != nil {
		return stats, false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	ok = sameUser(conn) && json.NewDecoder(io.LimitReader(conn, 1<<16)).Decode(&stats) == nil
	return stats, ok
}

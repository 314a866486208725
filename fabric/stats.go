package fabric

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"odl/fabric/internal/conn"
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
	// RxPayload counts the bytes of messages, RMA and atomic operations, once each and without headers.
	// RxOpFrames counts their frames, also those of empty operations and of replies.
	RxPayload  uint64 `json:"rx_payload_bytes"`
	RxOpFrames uint64 `json:"rx_operation_frames"`

	// These count the bytes that the module took from pinned memory, and brought to it, by their way:
	// with a copy on each host, with one at the receiver, or with none there. All others had four.
	TxPlaced        uint64 `json:"tx_placed_bytes"`
	TxDirectSend    uint64 `json:"tx_direct_send_bytes"`
	TxDirectReceive uint64 `json:"tx_direct_receive_bytes"`
	RxPlaced        uint64 `json:"rx_placed_bytes"`
	RxDirectSend    uint64 `json:"rx_direct_send_bytes"`
	RxDirectReceive uint64 `json:"rx_direct_receive_bytes"`
}

func (s *LinkStats) add(other *LinkStats) {
	s.TxBytes += other.TxBytes
	s.RxBytes += other.RxBytes
	s.TxFrames += other.TxFrames
	s.RxFrames += other.RxFrames
	s.Retransmits += other.Retransmits
	s.Refused += other.Refused
	s.RxPayload += other.RxPayload
	s.RxOpFrames += other.RxOpFrames
	s.TxPlaced += other.TxPlaced
	s.TxDirectSend += other.TxDirectSend
	s.TxDirectReceive += other.TxDirectReceive
	s.RxPlaced += other.RxPlaced
	s.RxDirectSend += other.RxDirectSend
	s.RxDirectReceive += other.RxDirectReceive
}

// PeerStats counts a process's traffic with another host on one link. Bytes include frame headers.
type PeerStats struct {
	Host HostID `json:"host"`
	Name string `json:"name"`
	Link string `json:"link"`
	// Hops counts the cables on a shortest path, and Via names the neighbour that each rail starts
	// with. They are of the latest route, and empty while there is none.
	Hops        int      `json:"hops"`
	Via         []string `json:"via"`
	TxBytes     uint64   `json:"tx_bytes"`
	RxBytes     uint64   `json:"rx_bytes"`
	TxFrames    uint64   `json:"tx_frames"`
	Retransmits uint64   `json:"retransmits"`
	// Marks counts the frames sent that met a filling queue.
	Marks uint64 `json:"congestion_marks"`
}

// Stats are a process's counters, as ODL_STATS stores them. Links has those that have seen traffic.
type Stats struct {
	PID   int                  `json:"pid"`
	Links map[string]LinkStats `json:"links"`
	Peers []PeerStats          `json:"peers,omitempty"`
}

// add adds an endpoint's counters.
func (s *Stats) add(e *Endpoint) {
	for _, l := range e.port.Links() {
		stats := LinkStats(l.Stats)
		if stats == (LinkStats{}) {
			continue
		}
		if s.Links == nil {
			s.Links = map[string]LinkStats{}
		}
		total := s.Links[l.Name]
		total.add(&stats)
		s.Links[l.Name] = total
		for lid, host := range l.Hosts {
			// The shortcut in C does not count by host, and only lossless links have it.
			if lid != e.address.Host.LID() && !l.Lossless {
				s.addPeer(l.Name, host)
			}
		}
	}
}

func (s *Stats) addPeer(linkName string, h *conn.HostStats) {
	host := HostID(h.Host)
	i := slices.IndexFunc(s.Peers, func(p PeerStats) bool { return p.Host.LID() == host.LID() && p.Link == linkName })
	if i < 0 {
		i, s.Peers = len(s.Peers), append(s.Peers, PeerStats{Link: linkName})
	}
	p := &s.Peers[i]
	p.Host = max(p.Host, host) // either may be only a LID
	p.Name, p.Hops, p.Via = p.Host.Name(), h.Hops, link.HostNames(h.Via)
	slices.Sort(p.Via)
	p.TxBytes += h.TxBytes
	p.RxBytes += h.RxBytes
	p.TxFrames += h.TxFrames
	p.Retransmits += h.Retransmits
	p.Marks += h.Marks
}

func (e *Endpoint) addStatsTo(totals *Stats) {
	if !e.abandoned.Load() {
		e.lock()
		defer e.unlock()
		e.grants.revokeAll(link.Keep)
	}
	totals.add(e)
}

// LocalStats returns this process's counters.
func LocalStats() Stats {
	process.Lock()
	defer process.Unlock()
	totals := Stats{PID: os.Getpid(), Links: map[string]LinkStats{}, Peers: slices.Clone(process.retired.Peers)}
	maps.Copy(totals.Links, process.retired.Links)
	for _, e := range openEndpoints() {
		e.addStatsTo(&totals)
	}
	slices.SortFunc(totals.Peers, func(a, b PeerStats) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Link, b.Link)) })
	return totals
}

// statsFile is this process's file in ODL_STATS, once it has one.
var statsFile struct {
	sync.Mutex
	path string
}

// storeStats runs as each endpoint closes, so a process that ends with _exit still leaves its file.
func storeStats() {
	s, _ := readSettings()
	if s.StatsDir == "" {
		return
	}
	if err := writeStats(s.StatsDir); err != nil {
		Log().Error("cannot write to ODL_STATS", zap.Error(err))
	}
}

func writeStats(dir string) error {
	statsFile.Lock()
	defer statsFile.Unlock()
	err := os.MkdirAll(dir, 0o777)
	if err == nil && statsFile.path == "" {
		statsFile.path, err = claimStatsFile(dir)
	}
	if err != nil {
		return err
	}
	text, _ := json.Marshal(LocalStats())
	return os.WriteFile(statsFile.path, append(text, '\n'), 0o666)
}

// claimStatsFile creates a file that is nobody else's. Processes on other hosts, or in other PID
// namespaces, may share both the directory and our PID.
func claimStatsFile(dir string) (path string, err error) {
	name := fmt.Sprintf("odl-%d.json", os.Getpid())
	for n := 2; ; n++ {
		path = filepath.Join(dir, name)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return path, file.Close()
		}
		if !errors.Is(err, os.ErrExist) {
			return "", err
		}
		name = fmt.Sprintf("odl-%d-%d.json", os.Getpid(), n)
	}
}

const statsSockets = "stats/"

// serveStats answers Survey for the rest of the process's life.
var serveStats = sync.OnceFunc(func() {
	// The PID alone is not unique among PID namespaces.
	name := local.SocketName(fmt.Sprintf("%s%d-%x", statsSockets, os.Getpid(), unguessable()))
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name})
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
			if _, ok := neighbour(conn); ok {
				_ = json.NewEncoder(conn).Encode(LocalStats())
			}
			_ = conn.Close()
		}
	}()
})

// neighbour reports whether the other end is this user's. pid is its number in our PID namespace, or
// 0 if it has none there.
func neighbour(conn *net.UnixConn) (pid int, sameUser bool) {
	raw, err := conn.SyscallConn()
	sameUser = err == nil && raw.Control(func(fd uintptr) { pid, err = local.Neighbour(int(fd)) }) == nil && err == nil
	return pid, sameUser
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
	pid, ok := neighbour(conn)
	ok = ok && json.NewDecoder(io.LimitReader(conn, 1<<20)).Decode(&stats) == nil
	stats.PID = cmp.Or(pid, stats.PID)
	return stats, ok
}

// Package traffic reads the counters of the cables and of running processes.
package traffic

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"

	"odl/fabric"
	"odl/internal/device"
)

// dropCounters are the module's counters of frames that went nowhere. rx_lost includes CRC errors.
var dropCounters = []string{"tx_dropped", "tx_errors", "rx_dropped", "rx_no_port", "rx_errors", "rx_lost"}

// Rates are how fast a source's counters grew since the sample before.
type Rates struct {
	TxGbps      float64 `json:"tx_gbps"`
	RxGbps      float64 `json:"rx_gbps"`
	Retransmits float64 `json:"retransmits_per_second"`
	Drops       float64 `json:"drops_per_second"`
}

// Source is a device, or one link of a process. Only processes retransmit.
type Source struct {
	Device  string `json:"device,omitempty"`
	PID     int    `json:"pid,omitempty"`
	Command string `json:"command,omitempty"`
	Link    string `json:"link"`

	TxBytes     uint64 `json:"tx_bytes"`
	RxBytes     uint64 `json:"rx_bytes"`
	Retransmits uint64 `json:"retransmits"`
	Drops       uint64 `json:"drops"`
	Rates       *Rates `json:"rates,omitempty"`
	// These are nil but for a process on a cable.
	TxWays *Ways `json:"tx_ways,omitempty"`
	RxWays *Ways `json:"rx_ways,omitempty"`
}

func (s Source) name() string {
	if s.Device != "" {
		return s.Device
	}
	return fmt.Sprintf("%s[%d]", s.Command, s.PID)
}

// Sample is every source at one moment.
type Sample struct {
	Time    time.Time `json:"time"`
	Sources []Source  `json:"sources"`
	Peers   []Peer    `json:"peers,omitempty"`

	devices []device.Device
}

// Take reads the devices under root, the file system's root, and this user's processes.
func Take(root fs.FS) (Sample, error) {
	devices, err := device.List(root)
	if err != nil {
		return Sample{}, err
	}
	processes, err := fabric.Survey()
	if err != nil {
		return Sample{}, fmt.Errorf("reading the counters of running processes: %w", err)
	}
	s := Sample{Time: time.Now(), Sources: []Source{}, devices: devices}
	for _, d := range devices {
		source := Source{Device: d.Name, Link: d.Link(), TxBytes: d.Statistics["tx_bytes"], RxBytes: d.Statistics["rx_bytes"]}
		for _, name := range dropCounters {
			source.Drops += d.Statistics[name]
		}
		s.Sources = append(s.Sources, source)
	}
	slices.SortFunc(processes, func(a, b fabric.Stats) int { return a.PID - b.PID })
	for _, p := range processes {
		command, _ := fs.ReadFile(root, fmt.Sprintf("proc/%d/comm", p.PID)) // it may just have ended
		for _, name := range slices.Sorted(maps.Keys(p.Links)) {
			link := p.Links[name]
			sent, received := waysOf(name, &link)
			s.Sources = append(s.Sources, Source{
				PID: p.PID, Command: device.Printable(string(command)), Link: name,
				TxBytes: link.TxBytes, RxBytes: link.RxBytes, Retransmits: link.Retransmits, Drops: link.Refused,
				TxWays: sent, RxWays: received,
			})
		}
		for _, peer := range p.Peers {
			s.Peers = append(s.Peers, Peer{PID: p.PID, Command: device.Printable(string(command)), PeerStats: peer})
		}
	}
	return s, nil
}

// Since fills in the rates of each source and peer. One that is new, or was reset, counts from 0.
func (s Sample) Since(earlier Sample) {
	seconds := s.Time.Sub(earlier.Time).Seconds()
	rate := func(now, then uint64) float64 {
		if now >= then {
			now -= then
		}
		return float64(now) / seconds
	}
	for i, now := range s.Sources {
		var then Source
		for _, old := range earlier.Sources {
			if old.Device == now.Device && old.PID == now.PID && old.Link == now.Link {
				then = old
			}
		}
		s.Sources[i].Rates = &Rates{
			TxGbps: rate(now.TxBytes, then.TxBytes) * 8 / 1e9, RxGbps: rate(now.RxBytes, then.RxBytes) * 8 / 1e9,
			Retransmits: rate(now.Retransmits, then.Retransmits), Drops: rate(now.Drops, then.Drops),
		}
	}
	for i, now := range s.Peers {
		var then Peer
		for _, old := range earlier.Peers {
			if old.PID == now.PID && old.Host.LID() == now.Host.LID() && old.Link == now.Link {
				then = old
			}
		}
		s.Peers[i].Rates = &Rates{
			TxGbps: rate(now.TxBytes, then.TxBytes) * 8 / 1e9, RxGbps: rate(now.RxBytes, then.RxBytes) * 8 / 1e9,
			Retransmits: rate(now.Retransmits, then.Retransmits),
		}
	}
}

// Print writes a table for people.
func (s Sample) Print(to io.Writer) error {
	if len(s.Sources) == 0 {
		_, err := fmt.Fprintln(to, "There is no cable, and no process of this user is using odl.")
		return err
	}
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	heading := "SOURCE\tLINK\tSENT\tRECEIVED\tRESENT\tDROPS"
	if s.Sources[0].Rates != nil {
		heading += "\tTX Gb/s\tRX Gb/s\tRESENT/s\tDROPS/s"
	}
	fmt.Fprintln(table, heading)
	for _, source := range s.Sources {
		resent, resending := "-", "-"
		if source.Device == "" {
			resent = fmt.Sprint(source.Retransmits)
		}
		row := []string{
			source.name(), source.Link, units.BytesSize(float64(source.TxBytes)), units.BytesSize(float64(source.RxBytes)),
			resent, fmt.Sprint(source.Drops),
		}
		if r := source.Rates; r != nil {
			if source.Device == "" {
				resending = fmt.Sprintf("%.0f", r.Retransmits)
			}
			row = append(row, fmt.Sprintf("%.2f\t%.2f\t%s\t%.0f", r.TxGbps, r.RxGbps, resending, r.Drops))
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return errors.Join(printPeers(to, s.Peers), printWays(to, s.Sources))
}

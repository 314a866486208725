// Package cluster is the map of hosts and cables that odld gives to the odl command.
package cluster

import (
	"fmt"
	"net/netip"
)

// Version is that of the map's JSON form. Fields may be added without a new one.
const Version = 1

// Map is a cluster as one of its hosts sees it. docs/service.md explains the fields.
type Map struct {
	Version int `json:"version"`
	// Hosts are in the order of their names, which are unique.
	Hosts  []Host  `json:"hosts"`
	Cables []Cable `json:"cables"`
}

// The states of a host.
const (
	Up = "up"
	// DaemonStopped is a host that forwards by the routes that its odld has left behind.
	DaemonStopped = "odld-stopped"
	// NoDaemon and OtherDaemon are hosts that only their neighbours reach.
	NoDaemon    = "no-odld"
	OtherDaemon = "odld-version"
	// TooFar is a host that is not among the nearest routes.MaxHosts.
	TooFar      = "too-far"
	Unreachable = "unreachable"
)

// Silent is the state of a cable that the module takes for up, and that carries nothing. The other
// states of a cable are Up, and the module's states and reasons.
const Silent = "silent"

// Host is one host. Of one that has never run odld, only the name and the id are known.
type Host struct {
	Name  string `json:"name"`
	ID    ID     `json:"id"`
	State string `json:"state"`
	// Self marks the host whose map this is.
	Self    bool   `json:"self,omitempty"`
	IDGiven bool   `json:"id_given,omitempty"`
	Release string `json:"release,omitempty"`
	Kernel  string `json:"kernel,omitempty"`
	// SpareRing says that the module leaves a ring pair for thunderbolt-net.
	SpareRing bool `json:"spare_ring,omitempty"`
	// Addresses are those of odl0, with IPv4 first.
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// Routed reports whether every host of the cluster has a route to this one.
func (h Host) Routed() bool { return h.State == Up || h.State == DaemonStopped }

// ID is a host's id. It is written as in sysfs.
type ID uint32

// LID returns the half of the id that frames are addressed by.
func (id ID) LID() uint16 { return uint16(id) }

func (id ID) String() string { return fmt.Sprintf("0x%08x", uint32(id)) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscanf(string(text), "0x%x", (*uint32)(id)); err != nil {
		return fmt.Errorf("%q is not a host id: %w", text, err)
	}
	return nil
}

// Cable joins two hosts. If it is not up, its state is what the first end reports.
type Cable struct {
	Ends     [2]End `json:"ends"`
	State    string `json:"state"`
	LaneGbps int    `json:"lane_gbps"`
	Lanes    int    `json:"lanes"`
	Rails    int    `json:"rails"`
}

// End is one end of a cable. At a host that runs no odld, only the host is known.
type End struct {
	Host   string `json:"host"`
	Device string `json:"device,omitempty"`
	// Received and Lost count the frames sent to this end since its module was loaded.
	Received uint64 `json:"received"`
	Lost     uint64 `json:"lost"`
}

func (e End) String() string {
	if e.Device == "" {
		return e.Host
	}
	return e.Host + ":" + e.Device
}

// Loss returns the share of the frames sent to this end that did not arrive.
func (e End) Loss() float64 { return float64(e.Lost) / max(float64(e.Lost)+float64(e.Received), 1) }

// Name names a cable by its ends.
func (c Cable) Name() string { return c.Ends[0].String() + " to " + c.Ends[1].String() }

// Gbps returns the negotiated speed.
func (c Cable) Gbps() int { return c.LaneGbps * c.Lanes }

// Worse returns the end that loses the greater share of its frames.
func (c Cable) Worse() End {
	if c.Ends[1].Loss() > c.Ends[0].Loss() {
		return c.Ends[1]
	}
	return c.Ends[0]
}

// Lossy reports whether a cable loses far more than the few frames in a million that a sound one does.
func (c Cable) Lossy() bool { return c.Worse().Lost >= 10 && c.Worse().Loss() > 1e-4 }

// Host returns the host of that name, or an empty one.
func (m Map) Host(name string) Host {
	for _, h := range m.Hosts {
		if h.Name == name {
			return h
		}
	}
	return Host{}
}

package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"odl/fabric"
	"odl/internal/cluster"
	"odl/internal/desktop/bus"
	"odl/internal/device"
	"odl/internal/doctor"
	"odl/internal/linktest"
)

// cables follows the devices. Only look changes it, from one goroutine.
type cables struct {
	*daemon
	watch     fabric.CableWatch
	listeners listeners
	// host is this host's id when the first device was seen.
	host string

	mu      sync.Mutex
	devices []device.Device
	listed  []bus.Cable
	farther []string
	problem string
}

var states = map[string]string{device.Unplugged: bus.Disconnected, device.Connecting: bus.Handshake, device.Up: bus.Ready}

func stateOf(d device.Device) string { return cmp.Or(states[d.State], bus.Broken) }

func peerName(d device.Device) string {
	if d.PeerName == "" && !d.Loopback {
		return "Unknown"
	}
	return d.Peer()
}

func (d *daemon) root() string { return cmp.Or(d.Root, "/") }

func (c *cables) list() ([]device.Device, error) {
	if c.Root != "" || linktest.SoftwareLink() == "" {
		return device.List(os.DirFS(c.root()))
	}
	state := device.Up
	if c.watch.AllOut() {
		state = device.Unplugged
	}
	var devices []device.Device
	for index, peer := range softwareNeighbours() {
		devices = append(devices, device.Device{
			Name: fmt.Sprint("software cable ", index), Index: index, State: state, PeerName: peer, Loopback: peer == "",
		})
	}
	return devices, nil
}

// softwareNeighbours returns the far end of each of this host's cables in ODL_SIM_CABLES, which
// fabric.CheckSettings has accepted. Without those there is one cable, which ends at this host.
func softwareNeighbours() (names []string) {
	setting := func(name string) string { return strings.ToLower(strings.Join(strings.Fields(os.Getenv(name)), "")) }
	for cable := range strings.SplitSeq(setting("ODL_SIM_CABLES"), ",") {
		pair, _, _ := strings.Cut(cable, ":")
		ends := strings.Split(pair, "--")
		if len(ends) == 1 {
			ends = strings.Split(pair, "-")
		}
		if ours := slices.Index(ends, setting("ODL_SIM_HOST")); ours >= 0 && len(ends) == 2 {
			names = append(names, ends[1-ours])
		}
	}
	if names == nil {
		return []string{""}
	}
	return names
}

// look reads the devices, and signals what has changed. An error means that the daemon must start anew.
func (c *cables) look() error {
	devices, problem := c.list()
	if problem != nil {
		devices = c.devices
	}
	if len(devices) > 0 {
		c.host = cmp.Or(c.host, devices[0].Host)
		if devices[0].Host != c.host {
			return errors.New("this host has a new id, which a running process cannot take on")
		}
		problem = errors.Join(problem, c.listeners.start(c.daemon))
	}
	var listed []bus.Cable
	for _, d := range devices {
		listed = append(listed, bus.Cable{
			Index: d.Index, State: stateOf(d), Peer: peerName(d), Gbps: d.Gbps(), Reason: strings.TrimPrefix(d.Reason, "none"),
			Link: cmp.Or(linktest.SoftwareLink(), d.Link()),
			Slow: d.State == device.Up && d.Gbps() > 0 && !d.Loopback && doctor.NewHost(c.root(), "").TrainedSlowly(d),
		})
	}
	farther := c.findFarther()

	c.mu.Lock()
	before, oldProblem := c.listed, c.problem
	c.devices, c.listed, c.farther, c.problem = devices, listed, farther, messageOf(problem)
	c.mu.Unlock()
	if problem != nil && c.problem != oldProblem {
		c.log.Warn(c.problem)
	}
	c.announce(before, listed)
	return nil
}

func (c *cables) findFarther() (names []string) {
	known, _ := cluster.Fetch(c.root(), 0) // two hosts need no odld
	neighbours := map[string]bool{}
	for _, cable := range known.Cables {
		for i, end := range cable.Ends {
			neighbours[end.Host] = neighbours[end.Host] || known.Host(cable.Ends[1-i].Host).Self
		}
	}
	for _, host := range known.Hosts {
		if host.Routed() && !host.Self && !neighbours[host.Name] {
			names = append(names, host.Name)
		}
	}
	return names
}

func (c *cables) announce(before, now []bus.Cable) {
	find := func(list []bus.Cable, index int) int {
		return slices.IndexFunc(list, func(c bus.Cable) bool { return c.Index == index })
	}
	if count := countReady(now); count != countReady(before) && c.conn.Connected() {
		c.properties.SetMust(bus.Name, "ConnectedPeerCount", count)
	}
	for _, old := range before {
		if find(now, old.Index) < 0 {
			c.log.Infof("device %d is gone", old.Index)
			c.emit(bus.Name+".DeviceRemoved", int32(old.Index))
		}
	}
	for _, cable := range now {
		at := find(before, cable.Index)
		if at < 0 {
			c.emit(bus.Name+".DeviceAdded", int32(cable.Index), cable.Peer)
		}
		if at < 0 || before[at].State != cable.State {
			c.log.Infof("device %d to %v", cable.Index, cable)
			c.emit(bus.Name+".PeerStateChanged", int32(cable.Index), cable.State)
		}
	}
}

func countReady(list []bus.Cable) (count uint32) {
	for _, cable := range list {
		if cable.State == bus.Ready {
			count++
		}
	}
	return count
}

func (c *cables) describe(status *bus.Status) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status.Cables, status.Farther, status.Problem = c.listed, c.farther, c.problem
}

func (c *cables) find(index int32) (device.Device, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.devices {
		if d.Index == int(index) {
			return d, nil
		}
	}
	return device.Device{}, invalidIndex.Errorf("there is no device %d", index)
}

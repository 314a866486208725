package tb

// The ways to other hosts. The module has the route table, and sends a frame on by it from whichever
// rail it is given. So a route that is out of date costs a copy, and loses nothing.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
	"odl/internal/device"
)

// routeTable is a port's copy of its host's table.
type routeTable struct {
	device.Table
	// generation is what the module had published when the copy was made, and bindings how many rails
	// the port then had.
	generation uint32
	bindings   int
	// copies counts the copies made.
	copies uint64
}

// SameHost compares a host's id with one that may be only a LID.
func SameHost(id, wanted uint32) bool { return id == wanted || id&0xffff == wanted }

// refresh brings the table up to date. While nothing has changed it makes no system call.
func (p *Port) refresh() {
	if len(p.rails) == 0 {
		return
	}
	generation := p.rails[0].control.generation.Load()
	if !p.isPerCable && generation == p.table.generation && len(p.rails) == p.table.bindings {
		return
	}
	var devices []Device
	for _, b := range p.rails {
		if info, err := readInfo(b.fd); err == nil {
			b.device.Info = info
		}
		if b.rail == 0 {
			devices = append(devices, b.device)
		}
	}
	// A cable that has come up may have a second rail. The port works without it.
	_ = p.Bind(devices)

	table := neighbours(p.host, devices)
	if !p.isPerCable {
		var err error
		if table, err = readTable(p.rails[0].fd); err != nil {
			return
		}
	}
	p.table = routeTable{table, generation, len(p.rails), p.table.copies + 1}
	for _, route := range table.Routes {
		link.NameHost(route.Host, route.Name)
	}
}

// neighbours makes the table of a module that has none.
func neighbours(host uint32, devices []Device) device.Table {
	table := device.Table{Host: host}
	for _, d := range devices {
		i := slices.IndexFunc(table.Routes, func(r device.Route) bool { return r.Host == d.PeerHost })
		if i >= 0 {
			table.Routes[i].Cables = append(table.Routes[i].Cables, d.Index)
		} else if d.PeerHost != 0 {
			name := unix.ByteSliceToString(d.PeerName[:])
			table.Routes = append(table.Routes, device.Route{Host: d.PeerHost, Name: name, Hops: 1, Cables: []int{d.Index}})
		}
	}
	return table
}

// routeTo returns the table's route to a host, and whether there is one.
func (p *Port) routeTo(host uint32) (device.Route, bool) {
	if len(p.rails) == 0 || p.table.Host != p.host {
		return device.Route{}, false
	}
	if SameHost(p.host, host) {
		return p.routeHome(), true
	}
	for _, route := range p.table.Routes {
		if SameHost(route.Host, host) {
			return route, true
		}
	}
	return device.Route{}, false
}

// routeHome takes the loopback devices. Without one any device will do, since the module turns a frame
// for its own host around.
func (p *Port) routeHome() device.Route {
	route := device.Route{Host: p.host, Hops: 1}
	for _, b := range p.rails {
		if b.device.PeerHost == p.host {
			route.Cables = append(route.Cables, b.device.Index)
		}
	}
	if route.Cables == nil {
		route.Cables = []int{p.rails[0].device.Index}
	}
	return route
}

// railsOf spreads a route's paths over the port's rails on its first cables. Rails that share a first
// cable get consecutive path numbers, which later hosts send different ways.
func (p *Port) railsOf(route device.Route) []rail {
	var first []*binding
	for _, cable := range route.Cables {
		for _, b := range p.rails {
			if b.device.Index == cable && uint32(b.rail) < max(1, b.device.Rails) {
				first = append(first, b)
			}
		}
	}
	count := len(first)
	if route.Hops > 1 && count > 0 {
		count = max(count, route.Paths*count/len(route.Cables))
	}
	rails := make([]rail, min(count, link.MaxRails))
	for i := range rails {
		rails[i].binding = first[i*len(first)/len(rails)]
		if route.Hops > 1 {
			rails[i].path = uint8(i)
		}
	}
	return rails
}

// Reach returns nil for any host in the table, also while no path leads to it.
func (p *Port) Reach(host uint32) error {
	p.refresh()
	route, known := p.routeTo(host)
	switch {
	case len(p.rails) == 0:
		return errors.New("this host has no cable")
	case p.table.Host != p.host:
		return fmt.Errorf("this host's id has changed from %08x to %08x; start the program again", p.host, p.table.Host)
	case !known:
		return p.describeCluster()
	case len(route.Cables) > 0 && len(p.railsOf(route)) == 0:
		return fmt.Errorf("the way to %s is by %s%d, which this process does not use", link.HostName(route.Host), devicePrefix, route.Cables[0])
	}
	return nil
}

// describeCluster says what the cables do lead to.
func (p *Port) describeCluster() error {
	var ends, beyond []string
	for _, b := range p.rails {
		end := b.device.path() + " has no peer"
		if b.device.PeerHost != 0 {
			end = fmt.Sprintf("%s leads to host %08x (%q)", b.device.path(), b.device.PeerHost,
				unix.ByteSliceToString(b.device.PeerName[:]))
		}
		if b.rail == 0 {
			ends = append(ends, end)
		}
	}
	for _, route := range p.table.Routes {
		if route.Hops > 1 && len(route.Cables) > 0 {
			beyond = append(beyond, link.HostName(route.Host))
		}
	}
	if beyond == nil {
		return fmt.Errorf("%s; hosts further away need odld running on every host", strings.Join(ends, ", "))
	}
	return fmt.Errorf("%s; further away are %s", strings.Join(ends, ", "), strings.Join(beyond, ", "))
}

// Dial returns a route over every shortest path to the host, which follows the table.
func (p *Port) Dial(host uint32, port uint16, _ func()) (*link.Route, error) {
	if err := p.Reach(host); err != nil {
		return nil, err
	}
	f := &follower{port: p, host: host}
	f.follow()
	if !p.isPerCable {
		f.route.Update, f.route.CutOff = f.update, p.cutOff
	}
	if !p.isPerCable && !SameHost(p.host, host) {
		f.route.Grants = grants{p, wire.NewPortAddr(uint16(host), port)}
	}
	return &f.route, nil
}

func (p *Port) cutOff() (hosts []uint32) {
	for _, route := range p.table.Routes {
		if len(route.Cables) == 0 {
			hosts = append(hosts, route.Host)
		}
	}
	return hosts
}

// follower keeps one peer's route in step with the table.
type follower struct {
	port  *Port
	host  uint32
	route link.Route
	rails []rail
	// copies tells which copy of the table the route is from.
	copies uint64
}

func (f *follower) update(time.Duration) bool {
	f.port.refresh()
	return f.copies != f.port.table.copies && f.follow()
}

// follow reports whether the rails have changed.
func (f *follower) follow() bool {
	f.copies = f.port.table.copies
	way, _ := f.port.routeTo(f.host)
	rails := f.port.railsOf(way)
	if slices.Equal(rails, f.rails) && (len(rails) == 0 || way.Hops == f.route.Hops) {
		return false
	}
	for _, r := range f.rails {
		r.Flush()
		r.Close()
	}
	route := &f.route
	f.rails, route.Rails, route.Returns, route.Via, route.Hops = rails, nil, nil, nil, way.Hops
	for _, r := range rails {
		r.Senders++
		route.Rails, route.Via = append(route.Rails, r), append(route.Via, r.device.PeerHost)
		// From further away, the answer for a closed port may come back by any path.
		if way.Hops == 1 {
			route.Returns = append(route.Returns, &r.Inbox)
		}
	}
	return true
}

package fabric

// The links of a real host. This is the one file that knows which links there are.

import (
	"errors"
	"fmt"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"odl/fabric/internal/conn"
	"odl/fabric/internal/link"
	"odl/fabric/internal/link/local"
	"odl/fabric/internal/link/sim"
	"odl/fabric/internal/link/tb"
	"odl/fabric/internal/settings"
	"odl/fabric/internal/wire"
	"odl/internal/limits"
)

// hostLinks is one port number on all links.
type hostLinks struct {
	settings settings.Settings
	host     HostID
	number   uint16
	local    *local.Port
	// cables is nil if the settings rule them out.
	cables *cableFinder
}

func openLinks(s settings.Settings, host HostID, number uint16, watcher link.Watcher) (*hostLinks, error) {
	l := &hostLinks{settings: s, host: host}
	if s.Link == "tb" || s.Link == settings.Auto && s.SimHost == "" {
		l.cables = &cableFinder{host: host, only: s.Devices}
		l.cables.list()
	}
	if s.Link == "tb" && len(l.cables.devices) == 0 {
		return nil, errors.Join(fmt.Errorf("%w: ODL_LINK is tb, but no /dev/odl_tb5_N can be used", ErrUnreachable), l.cables.err)
	}
	if number != 0 {
		return l, l.bind(number, watcher)
	}
	// A random start makes it rare that an address names a later process.
	const free = MaxPort + 1 - FirstFreePort
	start := int(unguessable() % free)
	for i := range free {
		if err := l.bind(uint16(FirstFreePort+(start+i)%free), watcher); !errors.Is(err, unix.EADDRINUSE) {
			return l, err
		}
	}
	return nil, fmt.Errorf("all %d ports of this host are open: %w", free, unix.EADDRINUSE)
}

func (l *hostLinks) bind(number uint16, watcher link.Watcher) (err error) {
	warn := func(err error) {
		limits.Explain(err)
		Log().Warn("local link", zap.Error(err))
	}
	l.number = number
	l.local, err = local.Listen(wire.NewPortAddr(l.host.LID(), number), watcher, warn)
	if err != nil || l.cables == nil {
		return err
	}
	l.cables.link, l.cables.watcher = tb.NewPort(uint32(l.host), number, watcher), watcher
	if err = l.cables.link.Bind(l.cables.devices); err != nil {
		l.cables.link.Close()
		l.local.Close()
	}
	return err
}

// addTo gives a port its links. Whatever the settings choose, it accepts callers on shm and sim.
func (l *hostLinks) addTo(port *conn.Port) *cableFinder {
	s := &l.settings
	auto := s.Link == settings.Auto
	port.AddLink(&local.Shm{
		Lane:   &l.local.Lanes[local.ShmLane],
		Serves: func(host uint32) bool { return s.Link == "shm" || auto && tb.SameHost(uint32(l.host), host) },
	})
	if s.Cluster != nil {
		s.Cluster.NameHosts()
	}
	port.AddLink(&sim.Link{
		Lane: &l.local.Lanes[local.SimLane], Faults: &s.Faults, Cluster: s.Cluster, LID: l.host.LID(),
		IsChosen: s.Link == "sim" || auto && s.SimHost != "",
	})
	if l.cables != nil {
		l.cables.start(port)
	}
	return l.cables
}

// chooseLink returns the link for a host, or an error that says why none reaches it.
func (e *Endpoint) chooseLink(host HostID) (*conn.Link, error) {
	chosen, why := e.port.Choose(uint32(host))
	if chosen == nil && e.cables != nil {
		e.cables.refresh()
		chosen, why = e.port.Choose(uint32(host))
		why = errors.Join(why, e.cables.whyNone())
	}
	if chosen == nil {
		return nil, fmt.Errorf("%w %s: %w", ErrUnreachable, host.Name(), why)
	}
	return chosen, nil
}

// cableFinder opens an endpoint's port on each cable, also on those that are plugged in later.
type cableFinder struct {
	host HostID
	// only is ODL_DEVICES.
	only    []int
	devices []tb.Device
	// err says why some cables could not be used.
	err error

	watcher      link.Watcher
	stopWatching func()
	link         *tb.Port
	// port gets the link with the first cable, so that a host without one pays nothing for it.
	port    *conn.Port
	isAdded bool
}

func (f *cableFinder) list() {
	f.devices, f.err = tb.Devices(f.only)
	// A machine cabled to itself has devices of two hosts.
	f.devices = slices.DeleteFunc(f.devices, func(d tb.Device) bool { return HostID(d.Host) != f.host })
}

func (f *cableFinder) start(port *conn.Port) {
	f.port = port
	if _, loaded := moduleHost(hostIDParameter); loaded || len(f.devices) > 0 {
		if err := f.watch(); err != nil {
			Log().Info("peers cannot call over a cable that is plugged in later", zap.Error(err))
		}
		f.refresh()
	}
}

// watch has refresh called whenever a device appears, or udev changes who may open one.
func (f *cableFinder) watch() error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	f.stopWatching, err = f.watcher.Watch(fd, func() {
		events := make([]byte, 4096)
		for n := 1; n > 0; {
			n, _ = unix.Read(fd, events)
		}
		f.refresh()
	})
	if err == nil {
		_, err = unix.InotifyAddWatch(fd, "/dev", unix.IN_CREATE|unix.IN_ATTRIB)
	}
	return err
}

func (f *cableFinder) refresh() {
	f.list()
	for i := range f.devices {
		f.err = errors.Join(f.err, f.link.Bind(f.devices[i:i+1]))
	}
	if len(f.devices) > 0 && !f.isAdded {
		f.isAdded = true
		f.port.AddLink(f.link)
	}
}

// whyNone returns what the link cannot say about a host that it does not reach.
func (f *cableFinder) whyNone() error {
	if !f.isAdded {
		return errors.Join(errors.New("this host has no cable"), f.err)
	}
	return f.err
}

// close may be called on nil. The port closes the link.
func (f *cableFinder) close() {
	if f != nil && f.stopWatching != nil {
		f.stopWatching()
		f.stopWatching = nil
	}
}

// policyFor leaves half of what the process may pin to its transfers.
func policyFor(s *settings.Settings) grantPolicy {
	const from, leaseWindow, mostLeased = 256 << 10, 1 << 20, 256 << 20
	if s.NoGrants {
		return grantPolicy{}
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // it fails only for a bad argument
	return grantPolicy{from: from, way: s.Way, leaseWindow: leaseWindow, leaseBudget: min(limit.Cur/2, mostLeased)}
}

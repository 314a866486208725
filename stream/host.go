package stream

// Handles that are opened by a host's name. They use a real cable's ports, so the two ends of a cable
// find each other however each was opened.

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
)

func openHost(name string) (*device, error) {
	cable, err := findPath(name)
	if err != nil {
		return nil, err
	}
	return openOn(cable)
}

func findPath(name string) (cable, error) {
	local, err := fabric.LocalHost()
	if err != nil {
		return cable{}, err
	}
	host, err := socket.FindHost(name)
	if err != nil {
		// The cause is not wrapped, since it may hold an errno of its own.
		return cable{}, fmt.Errorf("%s: %w", err.Error(), unix.EHOSTUNREACH)
	}
	var cables []fabric.Cable
	if mayUseRealCables() {
		cables, _ = fabric.Cables() // those that could be opened will do
		cables = slices.DeleteFunc(cables, func(c fabric.Cable) bool { return c.Host != local })
	}
	if at := slices.IndexFunc(cables, func(c fabric.Cable) bool { return c.PeerHost == host }); at >= 0 {
		return realCable(cables[at], cables)
	}
	path := softwareCable(pathKind, 0, host.Name())
	path.Host, path.PeerHost = local, host
	switch {
	case host == local:
	case len(cables) > 0:
		// The first 256 bytes are the locks of the cable's own neighbour, and no LID is 0.
		path.LaneGbps, path.Lanes, path.firstLock = cables[0].LaneGbps, cables[0].Lanes, int64(host.LID())*streams
		path.locks, err = os.OpenFile(devicePrefix+strconv.Itoa(cables[0].Index), os.O_RDWR, 0)
	default:
		path.claim, err = socket.Claim(fmt.Sprintf("streams/%d/%04x/%04x", os.Geteuid(), local.LID(), host.LID()))
		if errors.Is(err, unix.EADDRINUSE) {
			err = fmt.Errorf("this pretend host already has a handle to %s: %w", host.Name(), unix.EBUSY)
		}
	}
	return path, err
}

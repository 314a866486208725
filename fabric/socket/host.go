package socket

// The names by which programs dial hosts.

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"odl/fabric"
	"odl/fabric/internal/link"
	"odl/fabric/internal/link/sim"
)

// ErrNoHost is wrapped by the error for a name that leads nowhere.
var ErrNoHost = errors.New("unknown host")

// IsLoopback reports whether a name means "this host" on every host.
func IsLoopback(name string) bool {
	ip, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && ip.IsLoopback()
}

// FindHost returns the host that has a name, which may be this one. Case, surrounding spaces and a
// domain do not matter. A host with no name goes by its id, as fabric.HostID.Name gives it.
func FindHost(name string) (fabric.HostID, error) {
	local, err := fabric.LocalHost()
	if err != nil {
		return 0, err
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if name == "" || IsLoopback(name) {
		return local, nil
	}
	if _, err := netip.ParseAddr(name); err == nil {
		return 0, fmt.Errorf("%w: %s is an IP address, and odl finds hosts by name", ErrNoHost, name)
	}
	own := strings.ToLower(local.Name())
	if name == own {
		return local, nil
	}
	host, why := fabric.FindHost(name)
	if why == nil {
		return host, nil
	}
	short, _, _ := strings.Cut(name, ".")
	if host, err := fabric.FindHost(short); err == nil {
		return host, nil
	}
	if everyNameIsAHost() {
		link.NameHost(sim.HostID(name), name)
		return fabric.HostID(sim.HostID(name)), nil
	}
	if ownShort, _, _ := strings.Cut(own, "."); short == ownShort {
		return local, nil
	}
	if id, err := strconv.ParseUint(name, 16, 32); err == nil && len(name) == 8 {
		return fabric.HostID(id), nil
	}
	return 0, fmt.Errorf("%w: %w", ErrNoHost, why)
}

// everyNameIsAHost reports whether this is a pretend host with a software cable to every other.
func everyNameIsAHost() bool {
	isSet := func(name string) bool { return strings.TrimSpace(os.Getenv(name)) != "" }
	return isSet("ODL_SIM_HOST") && !isSet("ODL_SIM_CABLES") && fabric.ChosenLink() != "tb"
}

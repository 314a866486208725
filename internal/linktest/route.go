package linktest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"odl/fabric"
	"odl/internal/device"
)

// AnyDevice lets FindRoute take the first cable that is up.
const AnyDevice = -1

// ErrNoCable is wrapped by the error for a cable that is wanted but is not up.
var ErrNoCable = errors.New("run `odl doctor` for the fix")

// Route is the way to the other end.
type Route struct {
	link string
	peer fabric.HostID
	// label tells a real cable from the module's stand-ins for one.
	label       string
	description string
}

func (r Route) String() string { return r.description }

// FindRoute picks a cable, or the software cable if the module has none. ODL_LINK overrides that.
// It sets ODL_DEVICES, so it must come before any other use of package fabric.
func FindRoute(root fs.FS, index int) (Route, error) {
	link := fabric.ChosenLink()
	if link == "sim" || link == "shm" {
		return localRoute(link, link+", within this host")
	}
	devices, err := device.List(root)
	if err != nil {
		return Route{}, err
	}
	// Scripts written for OdinLink always name device 0.
	if len(devices) == 0 && index <= 0 && link != "tb" {
		return localRoute("sim", "sim, a software cable within this host (no Thunderbolt cable was found)")
	}
	if index != AnyDevice {
		if err := os.Setenv("ODL_DEVICES", strconv.Itoa(index)); err != nil {
			return Route{}, err
		}
	}
	cables, err := fabric.Cables()
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return Route{}, fmt.Errorf("%w: %w", err, ErrNoCable)
	}
	if err != nil {
		return Route{}, err
	}
	// Loopback devices take the first numbers, but whoever has a cable too means the cable.
	for _, loopback := range []bool{false, true} {
		for _, d := range devices {
			at := slices.IndexFunc(cables, func(c fabric.Cable) bool { return c.Index == d.Index && c.Up })
			if at >= 0 && d.Loopback == loopback {
				return cableRoute(d, cables[at]), nil
			}
		}
	}
	return Route{}, whyNoCable(devices, index)
}

func localRoute(link, description string) (Route, error) {
	if err := fabric.CheckSettings(); err != nil {
		return Route{}, err
	}
	host, err := fabric.LocalHost()
	return Route{link: link, peer: host, description: description}, err
}

func cableRoute(d device.Device, cable fabric.Cable) Route {
	description := fmt.Sprintf("%s, %s to %s at %s", d.Link(), d.Name, d.Peer(), d.Speed())
	if d.Loopback {
		description = fmt.Sprintf("%s, %s within this host", d.Link(), d.Name)
	}
	return Route{link: "tb", peer: cable.PeerHost, label: d.Link(), description: description}
}

func whyNoCable(devices []device.Device, index int) error {
	for _, d := range devices {
		if index != AnyDevice && d.Index != index {
			continue
		}
		if d.State == device.Up {
			return fmt.Errorf("%s is up, but this user may not open it or ODL_DEVICES leaves it out: %w", d.Name, ErrNoCable)
		}
		return fmt.Errorf("%s is in state %s: %w", d.Name, d.State, ErrNoCable)
	}
	return fmt.Errorf("there is no device odl_tb5_%d: %w", max(index, 0), ErrNoCable)
}

// carrier names the link that moved the most between two readings, so that a figure's label
// comes from the counters and not from what was asked for.
func (r Route) carrier(before, after fabric.Stats) (link string, retransmits uint64) {
	var most uint64
	for name, now := range after.Links {
		then := before.Links[name]
		if moved := now.TxBytes - then.TxBytes + now.RxBytes - then.RxBytes; moved > most {
			link, most, retransmits = name, moved, now.Retransmits-then.Retransmits
		}
	}
	if link == "tb" {
		link = r.label
	}
	return link, retransmits
}

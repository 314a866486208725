package linktest

// Routes for a program that outlives its cables, and so cannot choose one at its start as FindRoute does.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/device"
)

// SoftwareLink returns "sim" or "shm" if the settings put that link in the place of the cables.
func SoftwareLink() string {
	switch link := fabric.ChosenLink(); {
	case link == "sim", link == "shm":
		return link
	case link != "tb" && strings.TrimSpace(os.Getenv("ODL_SIM_HOST")) != "":
		return "sim"
	}
	return ""
}

// FromAnyCable is the route of a server that answers on every cable.
func FromAnyCable() Route { return Route{link: cmp.Or(SoftwareLink(), "tb"), label: "tb"} }

// ToPeerOf returns the route to the host at a device's other end, over all cables that lead there.
func ToPeerOf(d device.Device) (Route, error) {
	if link := SoftwareLink(); link != "" {
		peer, err := socket.FindHost(d.PeerName)
		return Route{link: link, peer: peer, description: link + " to " + d.Peer()}, err
	}
	cables, err := fabric.Cables()
	for _, cable := range cables {
		if cable.Index == d.Index && cable.Up {
			return cableRoute(d, cable), nil
		}
	}
	return Route{}, errors.Join(fmt.Errorf("%s is not up, or this user may not open it: %w", d.Name, ErrNoCable), err)
}

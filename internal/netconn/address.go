package netconn

// Addresses, and the core's ports that stand for them.

import (
	"net"
	"strconv"
	"strings"

	"odl/fabric"
)

// Network is the name of the network in addresses and errors.
const Network = "odl"

// Addr is a host's name and a port.
type Addr struct {
	Host string
	Port uint16
}

// Network implements net.Addr.
func (Addr) Network() string { return Network }

func (a Addr) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(int(a.Port))) }

func addrOf(a fabric.Address) Addr { return Addr{a.Host.Name(), a.Port} }

func parseAddr(address string) (Addr, error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(address))
	if err != nil {
		return Addr{}, err
	}
	// Only a table of names is consulted, such as /etc/services.
	number, err := net.LookupPort("tcp", strings.ToLower(strings.TrimSpace(port)))
	if err != nil {
		return Addr{}, &net.AddrError{Err: "the port is not a number from 0 to 65535", Addr: address}
	}
	return Addr{strings.TrimSpace(host), uint16(number)}, nil
}

// The core has too few fixed ports to give each number its own. So a number has several places among
// them. A listener takes the first that is free, and a dialer asks at each for the number's service.
const (
	firstPlace = 160
	placeCount = fabric.FirstFreePort - firstPlace
	// placesEach is how many places a number has.
	placesEach = 8
	// version changes with the meaning of the messages and notices.
	version = 1
)

func placesOf(port uint16) []uint16 {
	// The stride keeps neighbouring numbers out of each other's second places.
	const stride = 13
	places := make([]uint16, placesEach)
	for i := range places {
		places[i] = uint16(firstPlace + (int(port)+i*stride)%placeCount)
	}
	return places
}

func serviceOf(port uint16) uint64 { return 'n'<<56 | version<<32 | uint64(port) }

func opError(op string, source, target net.Addr, err error) error {
	return &net.OpError{Op: op, Net: Network, Source: source, Addr: target, Err: err}
}

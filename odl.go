// Package odl connects Go programs over Thunderbolt cables, with the interfaces of package net.
//
// An address is "host:port". The host is the name of a machine that cables lead to, or of this one. Ports
// are numbered from 1 to 65535, apart from TCP's. Whatever takes a [net.Listener] or a dial function, such
// as net/http or crypto/tls, works unchanged:
//
//	listener, err := odl.Listen(":8080")
//	...
//	http.Serve(listener, handler)
//
// Errors are [*net.OpError] values that wrap what TCP would report, such as [syscall.ECONNREFUSED].
// A connection also has the CloseWrite method of [net.TCPConn]. Close it before the program ends:
// no kernel delivers what is still on its way.
//
// The manual's page go.md lists the limits.
package odl

import (
	"context"
	"net"

	"odl/internal/netconn"
)

// Listen listens on an address of this host. With ":port" every host may connect, and with
// "localhost:port" only this one. Port 0 takes a free number, which the listener's Addr gives.
func Listen(address string) (net.Listener, error) {
	listener, err := netconn.Listen(address)
	if err != nil {
		return nil, err
	}
	return listener, nil
}

// Dial connects to a listener.
func Dial(address string) (net.Conn, error) { return DialContext(context.Background(), address) }

// DialContext is Dial with a context, which bounds the connecting and has no effect afterwards.
func DialContext(ctx context.Context, address string) (net.Conn, error) {
	conn, err := netconn.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

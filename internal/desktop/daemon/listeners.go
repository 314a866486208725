package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"odl"
	"odl/internal/linktest"
)

const (
	// peerPort is where daemons listen for each other, among the ports of package odl.
	peerPort = "29801"
	// testPort is the link test's last port, which leaves the usual one to `odl server`.
	testPort = linktest.MaxPort
)

// listeners are the daemon's two ports. No endpoint is opened before the first device has appeared,
// because a process keeps the host id that it first finds, and only the module knows the right one.
type listeners struct {
	hasDevice    atomic.Bool
	peers, tests atomic.Bool
}

// start opens whichever port is not open.
func (l *listeners) start(d *daemon) error {
	l.hasDevice.Store(true)
	var errPeers, errTests error
	if !l.tests.Load() {
		errTests = l.serveTests(d)
	}
	if !l.peers.Load() {
		errPeers = l.servePeers(d)
	}
	return errors.Join(errPeers, errTests)
}

func (l *listeners) serveTests(d *daemon) error {
	server, err := linktest.Listen(linktest.FromAnyCable(), testPort)
	if err != nil {
		return fmt.Errorf("other hosts cannot run tests: %w", err)
	}
	l.tests.Store(true)
	d.work.Go(func() { server.Serve(d.ctx, func(linktest.Trial, []linktest.Result, error) {}) }) // the client reports
	return nil
}

func (l *listeners) servePeers(d *daemon) error {
	listener, err := odl.Listen(":" + peerPort)
	if err != nil {
		return fmt.Errorf("other hosts cannot reach the folder: %w", err)
	}
	l.peers.Store(true)
	d.work.Go(func() {
		defer l.peers.Store(false)
		defer context.AfterFunc(d.ctx, func() { _ = listener.Close() })() // Serve reports
		if err := d.sharing.server.Serve(listener); d.ctx.Err() == nil {
			d.log.Warnf("serving other hosts: %v", err)
		}
	})
	return nil
}

func (l *listeners) dial(ctx context.Context, host string) (net.Conn, error) {
	if !l.hasDevice.Load() {
		return nil, errors.New("this host has no cable")
	}
	return odl.DialContext(ctx, net.JoinHostPort(host, peerPort))
}

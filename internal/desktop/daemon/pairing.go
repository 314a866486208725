package daemon

import (
	"context"
	"net"
	"regexp"
	"slices"
	"strings"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/folder"
	"odl/internal/desktop/peer"
)

var hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9._-]{0,252}$`)

func normalHost(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func (s *sharing) newClient(host string, key peer.Key) *peer.Client {
	return peer.NewClient(s.identity, host, key, func(ctx context.Context) (net.Conn, error) {
		return s.cables.listeners.dial(ctx, host)
	})
}

// pair lets in the holder of a key. It replaces an earlier pairing of that host or that key.
func (s *sharing) pair(name, keyText string) error {
	host := normalHost(name)
	if !hostName.MatchString(host) {
		return invalidArgument.Errorf("%q is not a host's name", name)
	}
	key, err := peer.ParseKey(keyText)
	if err != nil {
		return invalidArgument.Errorf("%v", err)
	}
	if key == s.identity.Key() {
		return invalidArgument.Errorf("%s is this host's own key: give the one that %s prints", key, host)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.pairings(), bus.Pairing{Host: host, Key: string(key)}) {
		return nil
	}
	s.forget(func(c *peer.Client) bool { return c.Host == host || c.Key == key })
	s.paired = append(s.paired, s.newClient(host, key))
	if err := s.store(); err != nil {
		s.paired = s.paired[:len(s.paired)-1]
		return err
	}
	s.log.Infof("paired with %s, whose key is %s", host, key)
	return nil
}

func (s *sharing) unpair(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.forget(func(c *peer.Client) bool { return c.Host == normalHost(name) }) {
		return folder.NotFound.Errorf("%q is not paired", name)
	}
	return s.store()
}

// forget drops pairings, with their transfers in both directions. The caller holds the lock.
func (s *sharing) forget(chosen func(*peer.Client) bool) (found bool) {
	s.paired = slices.DeleteFunc(s.paired, func(c *peer.Client) bool {
		if !chosen(c) {
			return false
		}
		found = true
		s.log.Infof("no longer paired with %s", c.Host)
		s.cancel(c.Host)
		go c.Close()
		return true
	})
	if found {
		s.server.Disconnect()
	}
	return found
}

// pairings lists the paired hosts. The caller holds the lock.
func (s *sharing) pairings() (list []bus.Pairing) {
	for _, c := range s.paired {
		list = append(list, bus.Pairing{Host: c.Host, Key: string(c.Key)})
	}
	return list
}

func (s *sharing) findPaired(chosen func(*peer.Client) bool) *peer.Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.IndexFunc(s.paired, chosen); at >= 0 {
		return s.paired[at]
	}
	return nil
}

func (s *sharing) holderOf(key peer.Key) *peer.Client {
	return s.findPaired(func(c *peer.Client) bool { return c.Key == key })
}

// client returns a paired host, or for "" the one that was paired first.
func (s *sharing) client(name string) (*peer.Client, error) {
	host := normalHost(name)
	if found := s.findPaired(func(c *peer.Client) bool { return c.Host == host || host == "" }); found != nil {
		return found, nil
	}
	if host == "" {
		return nil, folder.Unavailable.Errorf("no host is paired; see `odl_tb5_daemon pair --help`")
	}
	return nil, folder.Unavailable.Errorf("%q is not paired; see `odl_tb5_daemon pair --help`", name)
}

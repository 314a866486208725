package fabric

import (
	"maps"

	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
)

const (
	// maxPeers bounds the peers that others can make an endpoint remember.
	maxPeers = 1 << 16
	// forgetBatch is how many new peers there are between two searches for ones to forget.
	forgetBatch = 1024
)

// peerKey leaves out the high half of the host id, which an address may lack.
type peerKey struct {
	station wire.Station
	secret  uint64
}

// Peer returns the one Peer for an address, which may be our own. It connects on first use. A host
// that no link reaches is an error that names it and wraps ErrUnreachable.
func (e *Endpoint) Peer(address Address) (*Peer, error) {
	if err := address.check(); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return nil, ErrClosed
	}
	if p := e.peers[peerKey{address.station(), address.Secret}]; p != nil {
		return p, nil
	}
	kind, err := e.network.Choose(uint32(address.Host))
	if err != nil {
		return nil, err
	}
	return e.addPeer(address, kind), nil
}

func (e *Endpoint) addPeer(address Address, kind link.Kind) *Peer {
	if e.lastSource++; e.lastSource%forgetBatch == 0 {
		e.forgetDead()
	}
	p := &Peer{endpoint: e, address: address, station: address.station(), source: e.lastSource, kind: kind}
	e.peers[peerKey{p.station, address.Secret}] = p
	return p
}

// admits reports whether there is room to remember one more caller.
func (e *Endpoint) admits() bool {
	if len(e.peers) >= maxPeers {
		e.forgetDead()
	}
	return len(e.peers) < maxPeers
}

// forgetDead drops the peers that are down and have left no message, so that a server which lives
// through many clients does not grow. A public peer stays, since its next operation dials again.
func (e *Endpoint) forgetDead() {
	needed := map[*Peer]bool{}
	for _, w := range e.works.all {
		needed[w.peer] = true
	}
	maps.DeleteFunc(e.peers, func(_ peerKey, p *Peer) bool {
		return p.state == down && p.address.Secret != 0 && !needed[p]
	})
}

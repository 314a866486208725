package conn

// Fetches and their reports have no sequence number: package fetch repeats them by itself.

import (
	"odl/fabric/internal/link"
	"odl/fabric/internal/wire"
	"odl/internal/proof"
)

// Grants returns the way to show memory to the module for this peer, or nil.
func (c *Conn) Grants() link.Grants {
	if c.state != Established {
		return nil
	}
	return c.route.Grants
}

// Hops counts the cables to the peer.
func (c *Conn) Hops() int { return c.route.Hops }

// IsAcknowledged reports whether the peer has taken every frame numbered before seq, a recent NextSeq.
func (c *Conn) IsAcknowledged(seq uint32) bool { return c.seq-seq >= c.seq-c.acked }

// FetchSlot returns room on a rail for a fetch's body and bytes, or nil if the rail is full or down.
func (c *Conn) FetchSlot(rail int) []byte {
	return c.slotOn(rail)
}

// SendFetch sends the fetch that fills the start of the last FetchSlot: to the peer's module, or to ours.
func (c *Conn) SendFetch(frame []byte, toPeer bool) {
	h := wire.Header{Kind: wire.KindFetch, Length: uint16(len(frame)), To: c.port.addr, From: c.port.addr}
	if toPeer {
		h.To = c.addr
	}
	h.PutLink(frame)
	c.route.Rails[c.rail].Push(frame, c.port.Clock.Now)
	c.link.TxFrames++
	c.host.TxFrames++
	if size := len(frame) - wire.LinkSize - wire.FetchSize; size > 0 {
		// No grant of ours counts the bytes that a fetch carries.
		c.Meter().Add(wire.Placed, uint64(size), 0)
	}
}

// AwaitRail is called when no rail has had room for a frame.
func (c *Conn) AwaitRail() {
	if c.downSince == 0 && !c.hasRailUp() {
		// With no frame in flight, only the next keepalive would look for another route.
		c.port.Clock.Schedule(0)
	}
}

// CountReport counts a report of lost frames, or of congestion.
func (c *Conn) CountReport(isShort, isMarked bool) {
	if isShort {
		c.link.Retransmits++
		c.host.Retransmits++
	}
	if isMarked {
		c.host.Marks++
	}
}

// Meter adds what grants have moved to a connection's counters. It outlasts the connection.
type Meter struct {
	link *Link
	host *HostStats
}

// Meter returns the meter of an open connection.
func (c *Conn) Meter() Meter { return Meter{c.link, c.host} }

// Add counts bytes that took a way.
func (m Meter) Add(way wire.Way, sent, landed uint64) {
	s := &m.link.Stats
	*[...]*uint64{&s.TxPlaced, &s.TxDirectSend, &s.TxDirectReceive}[way] += sent
	*[...]*uint64{&s.RxPlaced, &s.RxDirectSend, &s.RxDirectReceive}[way] += landed
	s.TxBytes, m.host.TxBytes = s.TxBytes+sent, m.host.TxBytes+sent
	s.RxBytes, s.RxPayload, m.host.RxBytes = s.RxBytes+landed, s.RxPayload+landed, m.host.RxBytes+landed
	s.RxOpFrames += (landed + wire.FrameSize - 1) / wire.FrameSize
	if sent+landed > 0 && !proof.Recorded.Load() {
		proof.Record()
	}
}

// IsFrom reports whether a report's sender is the peer, or else this port.
func (c *Conn) IsFrom(sender wire.PortAddr, isPeer bool) bool {
	return isPeer && sender == c.addr || !isPeer && sender == c.port.addr
}

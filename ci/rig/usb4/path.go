package usb4

import (
	"bytes"
	"time"
)

// A path's entry is two words, at twice its HopID in the space of the adapter that it enters by.
const (
	pathEnable  = 1 << 31 // in the first word
	pathPending = 1 << 28 // in the second: frames have not drained

	// garbledBytes is how far into a frame damage that escapes the CRC can fall.
	garbledBytes = 16
)

// follow returns where a frame leaves the router, if the path that it enters on is enabled.
func (c *Controller) follow(adapter, hopID uint32) (outAdapter, outHopID uint32, ok bool) {
	entry := c.spaces[location{spacePaths, adapter, 2 * hopID}]
	return entry >> 11 & 63, entry & 0x7ff, entry&pathEnable != 0
}

func (c *Controller) enabledPaths() (count uint64) {
	for at, word := range c.spaces {
		if at.space == spacePaths && at.offset%2 == 0 && word&pathEnable != 0 {
			count++
		}
	}
	return count
}

func (c *Controller) readPath(at location, stored uint32) uint32 {
	if at.offset%2 == 0 {
		return stored
	}
	if hopID := at.offset / 2; at.adapter == hostAdapter && hopID < maxRings && c.tx[hopID].blocked {
		return stored | pathPending
	}
	return stored &^ pathPending
}

// moveFrames sends every frame that can go now.
func (n *Network) moveFrames() {
	for _, c := range n.controllers {
		for i := 1; i < maxRings; i++ {
			for c.transmit(&c.tx[i]) {
			}
		}
	}
}

// transmit sends or drops a ring's next frame, and reports whether there was one that did not have to wait.
func (c *Controller) transmit(r *ring) bool {
	f, d, ok := c.nextFrame(r)
	if !ok {
		return false
	}
	lane, hopID, enabled := c.follow(hostAdapter, r.number)
	leavesAt := c.departure(r, len(f.data))
	if !enabled || c.waitsUntil(r, leavesAt) {
		return false
	}
	if port := c.portAt(uint64(lane)); port.linked() {
		wasBlocked := r.blocked
		r.blocked = !port.carry(f, hopID, r.e2e)
		if r.blocked {
			if !wasBlocked {
				port.cable.counters.stalls++
			}
			return false
		}
	} else {
		r.blocked = false
		if c.settings.deadLinkStalls {
			return false
		}
	}
	r.wireFreeAt = leavesAt
	c.counters.txFrames++
	c.counters.dmaReadBytes += uint64(len(f.data))
	c.counters.watchedReadBytes += c.watchedBytes(d.address, len(f.data), false)
	c.complete(r, d, 0)
	return true
}

// departure returns when a ring's next frame has left, under the latency and the rate that are set.
func (c *Controller) departure(r *ring, length int) time.Time {
	at := r.postedAt[r.next].Add(time.Duration(c.settings.latencyUs) * time.Microsecond)
	if c.settings.rateMbps == 0 {
		return at
	}
	if at.Before(r.wireFreeAt) {
		at = r.wireFreeAt
	}
	return at.Add(time.Duration(8*length) * time.Microsecond / time.Duration(c.settings.rateMbps))
}

// waitsUntil reports whether the time is still to come, and then sees that the ring is tried again.
func (c *Controller) waitsUntil(r *ring, at time.Time) bool {
	wait := time.Until(at)
	if wait > 0 && !r.timed {
		r.timed = true
		c.network.after(wait, func() {
			r.timed = false
			c.network.moveFrames()
		})
	}
	return wait > 0
}

// carry takes a frame over a live link to the peer's receive ring, or drops it.
// It returns false if the frame has to wait.
func (p *port) carry(f frame, hopID uint32, e2e bool) bool {
	sender, receiver, counters := p.controller, p.peer().controller, &p.cable.counters
	if int(hopID) == sender.settings.stalledHopID {
		return false
	}
	adapter, number, enabled := receiver.follow(p.peer().lane, hopID)
	if !enabled || adapter != hostAdapter || number == controlRing || number >= maxRings {
		if e2e || receiver.settings.missingPathStalls {
			return false
		}
		counters.noPath++
		return true
	}
	// With E2E the sender needs a credit, which only a buffer of a ring that also has E2E gives.
	r := &receiver.rx[number]
	empty := r.next == r.posted
	if e2e && (empty || !r.e2e) || empty && receiver.settings.emptyRingStalls {
		return false
	}

	switch {
	case int(hopID) == sender.settings.deadHopID || sender.strikes(sender.settings.loss):
		counters.lost++
	case !empty && !receiver.accepts(r, f):
		sender.misused("a frame has SOF %d and EOF %d, which the peer's ring %d does not take", f.sof, f.eof, number)
	case !p.deliver(r, f):
		counters.noBuffer++
	case sender.strikes(sender.settings.duplicates) && p.deliver(r, f):
		counters.duplicated++
	}
	return true
}

// deliver puts a frame into the peer's ring, and reports whether that had a buffer.
func (p *port) deliver(r *ring, f frame) bool {
	receiver := p.peer().controller
	d, ok := receiver.peek(r)
	if !ok || !receiver.receive(r, p.damage(f)) {
		return false
	}
	p.cable.counters.frames++
	p.cable.counters.bytes += uint64(len(f.data))
	receiver.counters.rxFrames++
	receiver.counters.dmaWriteBytes += uint64(len(f.data))
	receiver.counters.watchedWriteBytes += receiver.watchedBytes(d.address, len(f.data), true)
	return true
}

// damage returns the frame as it arrives: perhaps with a bit flipped, and that perhaps flagged.
func (p *port) damage(f frame) frame {
	sender, reach := p.controller, len(f.data)
	switch {
	case sender.strikes(sender.settings.badCRC):
		f.errorFlags = flagCRCError
		p.cable.counters.crcErrors++
	case sender.strikes(sender.settings.garble):
		reach = min(reach, garbledBytes)
	default:
		return f
	}
	f.data = bytes.Clone(f.data)
	f.data[sender.random.IntN(reach)] ^= 1 << sender.random.IntN(8)
	return f
}

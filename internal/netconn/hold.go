package netconn

// A long piece that finds no Read waiting is held: it stays with its sender for a moment, so that the next
// Read can take it in place. Without that, a reader that is late once copies every later piece too, since
// each is announced while it copies the last.
//
// A hold delays the writer, and its reader may be waiting for that very writer. So a hold is short, and
// after one that no Read has ended there is a rest from holding.

import (
	"sync/atomic"
	"time"

	"odl/fabric/socket"
	"odl/internal/fault"
)

// holdTime is how long a hold waits for a reader that is away. Tests change it.
var holdTime = 2 * time.Millisecond

// restFactor is the length of a rest, in units of holdTime. It bounds the share of time lost to holds.
const restFactor = 100

type hold struct {
	// message is nil, or the last of the connection's unread messages.
	message *socket.Message
	// inRead is set for the whole of a Read, with the Events that run as it unlocks the station.
	inRead atomic.Bool

	began, lastLongRead, restEnds time.Time
	// isTimed says that checkHold is due. Its timer is left running between holds, which is cheaper.
	isTimed bool
}

func (c *Conn) holdIfWorthwhile(m *socket.Message) {
	h, now := &c.hold, time.Now()
	if c.writer.loan.isOut() || now.Before(h.restEnds) && !h.inRead.Load() {
		return
	}
	m.Deferred, h.message, h.began = true, m, now
	if !h.isTimed {
		h.isTimed = true
		time.AfterFunc(holdTime, c.checkHold)
	}
}

// checkHold ends a hold whose reader is away. One that is working through earlier pieces will come.
func (c *Conn) checkHold() {
	fault.MakeRoom()
	c.station.Lock()
	defer c.station.Unlock()
	h := &c.hold
	left := holdTime - min(time.Since(h.began), time.Since(h.lastLongRead))
	h.isTimed = h.message != nil && left > 0
	if h.isTimed {
		time.AfterFunc(left, c.checkHold)
	} else if h.message != nil && !c.station.broken {
		h.restEnds = time.Now().Add(restFactor * holdTime)
		c.fetchHeld()
	}
}

// fetchHeld ends the hold, if there is one.
func (c *Conn) fetchHeld() {
	if m := c.hold.message; m != nil {
		c.hold.message = nil
		m.Resume()
	}
}

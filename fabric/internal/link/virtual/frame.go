package virtual

// The frames about fetches, and who gets each.

import (
	"time"

	"odl/fabric/internal/wire"
)

// The kinds that only modules send.
const (
	kindAsk wire.Kind = wire.KindReport + 1 + iota
	kindPlace
	kindRun
	kindPad
)

const fetchHeader = wire.LinkSize + wire.FetchSize

// frame is one that a module sends or takes. A bare one has no kind, and its receiver may look only at
// its bytes and its eof. The rest is there for the model's own checks.
type frame struct {
	kind     wire.Kind
	from, to wire.PortAddr
	wire.FetchBody
	// link is the count of a run's frames, or the number of an order.
	link  uint32
	bytes []byte
	// number counts the frames on a rail.
	number uint16
	eof    uint8
	// lender, if not nil, has the size bytes at offset that the controller will read.
	lender       *grant
	offset, size uint32
	due          time.Duration
}

// bareEOF returns the end-of-frame value of a bare frame, which counts along its run.
func bareEOF(index int) uint8 { return uint8(4 + index%12) }

// answer returns a frame to the sender, about the same fetch.
func (f *frame) answer(kind wire.Kind) frame {
	a := frame{kind: kind, from: f.to, to: f.from, FetchBody: f.FetchBody}
	a.Position, a.Status, a.IsMarked = 0, wire.FetchOK, false
	return a
}

func (f *frame) put(slot []byte) []byte {
	(&wire.Header{Kind: f.kind, Length: uint16(fetchHeader + len(f.bytes)), To: f.to, From: f.from}).PutLink(slot)
	f.Put(slot[wire.LinkSize:])
	return append(slot[:fetchHeader], f.bytes...)
}

// take handles a frame that has come by a wire: a port's fetch, or any that has crossed a cluster.
// It reports false if that is about no fetch.
func (m *Modules) take(w *Wire, bytes []byte) bool {
	var h wire.Header
	if _, ok := h.Parse(bytes); !ok || h.Kind < wire.KindFetch || h.Kind > kindPad {
		return false
	}
	f := frame{kind: h.Kind, from: h.From, to: h.To}
	f.bytes, _ = f.Parse(bytes[wire.LinkSize:])
	f.IsMarked = f.IsMarked || h.IsMarked
	here, there := w.to.LID(), w.from.LID()
	if f.from == f.to {
		here, there = there, here
	}
	m.lane(here, there, w.rail).dispatch(&f)
	return true
}

func (l *lane) dispatch(f *frame) {
	switch f.kind {
	case wire.KindFetch:
		l.onFetch(f)
	case wire.KindReport:
		if port := l.network.ports[f.to]; port != nil {
			var slot [fetchHeader]byte
			port.Put(l.rail, f.put(slot[:]))
		}
	case kindAsk:
		l.onAsk(f)
	case kindPlace:
		l.place(f, []frame{*f})
	case kindRun:
		l.place(f, l.run)
	default:
		l.direct.takeOrder(f, nil)
	}
}

package fabric

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/conn"
	"odl/fabric/internal/slab"
	"odl/fabric/internal/wire"
)

// victim is an established endpoint with work in every state, in memory that has guards around it.
type victim struct {
	*Endpoint
	world  *world
	peer   *Peer
	memory []byte
	// next is the sequence number that it expects, and sent its own first one.
	next, sent uint32
}

const (
	guard     = 0xa5
	guardSize = 64
	usedSize  = 40_000
	// victimLimit has no room for the longest eager message, so that either end can be stalled.
	victimLimit = 32 << 10
)

func newVictim(t *testing.T, hasGrants bool) *victim {
	w := newCalmWorld(0)
	if hasGrants {
		w.AddModules()
		w.policy = grantPolicy{from: 5000, way: wire.DirectReceive, leaseWindow: 1 << 20, leaseBudget: 1 << 20}
	}
	w.bufferLimit = victimLimit
	v := &victim{world: w, memory: bytes.Repeat([]byte{guard}, usedSize+2*guardSize)}
	used, domain := one(v.memory[guardSize:][:usedSize]), NewDomain()
	_, err := domain.Register(RegionConfig{Memory: used, Access: AllowRead | AllowWrite | AllowAtomic, Key: 1})
	require.NoError(t, err)
	v.Endpoint = w.open(1, Config{Domain: domain})
	other := w.open(2, Config{})
	v.peer, err = v.Peer(other.Address())
	require.NoError(t, err)
	qp, err := v.OpenQueuePair(QueuePairConfig{Domain: domain})
	require.NoError(t, err)
	qp.SetAttr(patient)
	require.NoError(t, qp.Connect(v.peer, 1))
	for v.peer.conn.State() != conn.Established {
		w.Carry()
		other.pass()
		v.pass()
	}
	v.next, v.sent = other.connected[0].conn.Epoch(), v.peer.conn.Epoch()
	for _, err := range []error{
		v.Post(&Op{Peer: v.peer, Buffer: used}), v.Post(&Op{Peer: v.peer, Buffer: one(used[0][:eagerLimit])}),
		v.Post(&Op{Peer: v.peer, Verb: Read, Buffer: used}),
		v.Receive(&Receive{Flags: Tagged, Buffer: used}), v.Receive(&Receive{Flags: Multi, Buffer: used}),
		qp.Receive(&Receive{Buffer: used}), qp.Post(&Op{Buffer: one(used[0][:9])}),
		v.Post(&Op{Peer: v.peer, Verb: Atomic, Operator: Sum, Datatype: Uint64, Buffer: word(1)}),
	} {
		require.NoError(t, err)
	}
	return v
}

func (v *victim) verify(t *testing.T) {
	for range 3 {
		v.world.Now += time.Millisecond
		v.pass()
	}
	v.peer.conn.Fail(conn.ErrLost)
	require.Equal(t, v.peer.stored, v.budget.used, "credit has leaked")
	require.LessOrEqual(t, v.budget.used, victimLimit)
	require.Zero(t, v.grants.transfers.Len(), "a transfer outlasts its peer")
	require.Zero(t, v.world.portOf(v.Endpoint).Grants(), "a grant outlasts its peer")
	guards := bytes.Repeat([]byte{guard}, guardSize)
	require.Equal(t, guards, v.memory[:guardSize])
	require.Equal(t, guards, v.memory[guardSize+usedSize:])
}

// FuzzFrames plays a connected peer that sends any bodies at all. The input is a list of frames:
// kind, distance from the next sequence number, body size, body.
func FuzzFrames(f *testing.F) {
	frame := func(kind wire.Kind, size int, put func([]byte)) []byte {
		b := append([]byte{byte(kind), 0, byte(size)}, make([]byte, size)...)
		put(b[3:])
		return b
	}
	for id := uint64(slab.Batch - 8); id <= slab.Batch; id++ {
		f.Add(frame(wire.KindCTS, wire.CTSSize, (&wire.CTS{Final: true, Source: id, Length: 100}).Put))
		f.Add(frame(wire.KindData, wire.DataSize+9, (&wire.Data{Sink: id, Offset: usedSize - 8}).Put))
		f.Add(slices.Concat(frame(wire.KindRTS, wire.RTSSize, (&wire.RTS{Flags: wire.Tagged, Source: 1, Length: usedSize}).Put),
			frame(wire.KindData, wire.DataSize+9, (&wire.Data{Sink: id | 1<<31, Offset: usedSize - 8}).Put)))
	}
	f.Add(append(frame(wire.KindEager, wire.EagerSize+3, (&wire.Eager{Length: 9}).Put), frame(wire.KindContinuation, wire.ContinuationSize+6, (&wire.Continuation{}).Put)...))
	f.Add(frame(wire.KindRTS, wire.RTSSize, (&wire.RTS{Source: 1, Length: 1 << 62}).Put))
	f.Add(frame(wire.KindReply, wire.ReplySize, (&wire.Reply{Number: 1, Status: 1}).Put))
	f.Add(frame(wire.KindAck, wire.AckSize+8, func(b []byte) { (&wire.Ack{Echo: true, Words: 1, Bitmap: wire.Bitmap{255}}).Put(b) }))
	stall := frame(wire.KindReturn, wire.ReturnSize, (&wire.Return{Bytes: victimLimit / 16, Need: costOfMessage(eagerLimit)}).Put)
	for _, tag := range []uint64{0, 1} {
		found := frame(wire.KindFound, wire.RTSSize, (&wire.RTS{Flags: wire.Tagged, Source: tag, Length: 9, Tag: tag}).Put)
		f.Add(slices.Concat(stall, frame(wire.KindHint, wire.SeekSize, (&wire.Seek{Flags: wire.Tagged}).Put), found, found))
		f.Add(frame(wire.KindSeek, wire.SeekSize, (&wire.Seek{Ignore: tag}).Put))
	}
	for _, kind := range []wire.Kind{wire.KindCredit, wire.KindRefund, wire.KindRecall, wire.KindWaiting} {
		f.Add(frame(kind, wire.WordSize, func(b []byte) { wire.PutWord(b, 64) }))
	}
	for verb := range uint8(4) {
		for qp := range uint16(2) {
			request := wire.Request{
				Flags: wire.Restart | wire.Fetch | wire.OnTrial, Verb: verb, DestQP: qp, SourceQP: qp, Key: 1, Address: usedSize - 8, Length: 8,
			}
			f.Add(frame(wire.KindRequest, wire.RequestSize+8, request.Put))
		}
	}
	pull := frame(wire.KindRTS, wire.RTSSize, (&wire.RTS{Flags: wire.Tagged, Source: 1, Length: usedSize, Address: 1}).Put)
	// The model counts its handles up in pages.
	for handle := wire.Handle(wire.FrameSize); handle <= 6*wire.FrameSize; handle += wire.FrameSize {
		for step := range wire.GiveBack + 1 {
			lease := frame(wire.KindLease, wire.LeaseSize, (&wire.Lease{Step: step, Access: 3, Handle: handle, Length: usedSize}).Put)
			for verb := range uint8(Atomic) {
				request := wire.Request{Flags: wire.Restart, Verb: verb, DestQP: 1, SourceQP: 1, Key: 1, Length: usedSize, Offer: 1}
				offer := frame(wire.KindRequest, wire.RequestSize+wire.OfferSize, request.Put)
				f.Add(slices.Concat(offer, offer, lease))
			}
		}
	}
	for status := range wire.FetchNoWay + 1 {
		for _, position := range []uint32{0, wire.FrameSize, usedSize + 1} {
			f.Add(slices.Concat(pull, frame(wire.KindReport, wire.FetchSize, (&wire.FetchBody{Status: status, Position: position}).Put)))
		}
	}
	play := func(t *testing.T, v *victim, input []byte) {
		arrived := map[uint32]bool{}
		for len(input) >= 3 {
			body := input[3:][:min(int(input[2]), len(input)-3)]
			h := wire.Header{
				Kind: wire.Kind(input[0]), Length: uint16(wire.HeaderSize + len(body)),
				To: v.address.internal().PortAddr(), From: v.peer.address.internal().PortAddr(),
				Epoch: v.peer.conn.Epoch(), Seq: v.next + uint32(input[1]&3), Ack: v.sent + uint32(input[1]>>2&3), Sack: uint32(input[1] >> 4),
			}
			if kind := h.Kind.Base(); kind >= wire.KindEager && kind <= wire.LastKind {
				for arrived[h.Seq] = true; arrived[v.next]; {
					v.next++
				}
				if h.Ack-v.sent <= v.peer.conn.NextSeq()-v.sent {
					v.sent = h.Ack
				}
			}
			frame := append(make([]byte, wire.HeaderSize), body...)
			h.Put(frame)
			if h.Kind == wire.KindReport {
				frame = v.report(h, body)
			}
			v.world.portOf(v.Endpoint).Put(0, frame)
			v.pass()
			input = input[3+len(body):]
		}
		v.verify(t)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		play(t, newVictim(t, false), input)
		play(t, newVictim(t, true), input)
	})
}

// report makes a module's report. One with the number 0 is taken to be about the victim's latest fetch.
func (v *victim) report(h wire.Header, body []byte) []byte {
	frame := append(make([]byte, wire.LinkSize), body...)
	var report, fetch wire.FetchBody
	if _, ok := report.Parse(body); ok && report.Number == 0 {
		for _, w := range v.world.Wires {
			for _, sent := range w.Flying {
				var header wire.Header
				if fetchBody, ok := header.Parse(sent.Bytes); ok && header.Kind == wire.KindFetch {
					fetch.Parse(fetchBody)
					h.From = header.To
				}
			}
		}
		report.Number, report.Sink = fetch.Number, fetch.Sink
		report.Put(frame[wire.LinkSize:])
	}
	h.Length = uint16(len(frame))
	h.PutLink(frame)
	return frame
}

// FuzzSlots writes whole slots as a stranger or a broken link would. Without the epoch, nothing lands.
func FuzzSlots(f *testing.F) {
	for kind := range wire.LastKind + 1 {
		frame := make([]byte, 96)
		(&wire.Header{Kind: kind, Length: 64, To: wire.NewPortAddr(1, 1), From: wire.NewPortAddr(2, 1)}).Put(frame)
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, slot []byte) {
		v := newVictim(t, true)
		v.world.portOf(v.Endpoint).Put(0, slot)
		v.verify(t)
		require.Equal(t, len(v.memory), bytes.Count(v.memory, []byte{guard}))
	})
}

func FuzzParseAddress(f *testing.F) {
	valid := Address{Host: 0x10001, Port: 1, Secret: 5}.Bytes()
	f.Add(valid[:])
	f.Fuzz(func(t *testing.T, text []byte) {
		if address, err := ParseAddress(text); err == nil {
			require.Equal(t, [AddressSize]byte(text), address.Bytes())
		}
	})
}

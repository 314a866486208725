package virtual

// A run is bare frames, and then a trailer that says whose they are and how many.

import "odl/fabric/internal/wire"

const runFrames = 16

// lend makes a bare frame that the controller will read from a grant.
func (g *grant) lend(about *frame, offset, size uint32, index int) frame {
	g.lent++
	return frame{from: about.from, to: about.to, FetchBody: about.FetchBody, eof: bareEOF(index), lender: g, offset: offset, size: size}
}

// sendRun makes a job's next frame the trailer of a run, and returns the bytes in that.
func (l *lane) sendRun(trailer *frame, g *grant, offset, left uint32) (sent uint32) {
	frames := 0
	for ; sent < left && frames < runFrames && (frames == 0 || l.hasRoom()); frames++ {
		size := min(wire.FrameSize-g.handle.PageOffset(offset+sent), left-sent)
		l.push(g.lend(trailer, offset+sent, size, frames))
		sent += size
	}
	trailer.kind, trailer.link = kindRun, uint32(frames)
	l.push(*trailer)
	return sent
}

// arrive holds bare frames until the next one with a header. It uses them only if that is a trailer, and
// the frame numbers show that they are exactly its own.
func (l *lane) arrive(f *frame) {
	if f.kind != 0 {
		skipped := int(int16(f.number - 1 - l.seen))
		l.seen = f.number
		if int(f.link) != len(l.run) || skipped != len(l.run) {
			l.dropRun()
		}
		l.dispatch(f)
		l.run = l.run[:0]
	} else if len(l.run) < runFrames && f.eof == bareEOF(len(l.run)) {
		l.run = append(l.run, *f)
	} else {
		l.dropRun()
	}
}

func (l *lane) dropRun() {
	if len(l.run) > 0 {
		l.Seen["broken run"]++
	}
	l.run = l.run[:0]
}

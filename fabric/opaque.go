package fabric

// Why opaque memory cannot be used: on this host at all, or in one transfer.

import (
	"errors"
	"slices"

	"odl/fabric/internal/link"
	"odl/fabric/internal/mr"
	"odl/fabric/internal/wire"
)

// CheckOpaque returns nil if some cable of this process can fill an Opaque region, and else the reason.
func CheckOpaque() error {
	s, err := readSettings()
	switch {
	case err != nil:
		return err
	case s.NoGrants:
		return errors.New("ODL_ZERO_COPY is off")
	}
	if s.UsesCables() {
		var cables []Cable
		cables, err = Cables()
		if slices.ContainsFunc(cables, func(c Cable) bool { return c.HasDirectRing() }) {
			return nil
		}
	}
	return errors.Join(errors.New("no cable in use has a direct ring, which the module's parameter direct_ring=Y asks for"), err)
}

// IsOpaque reports whether the region was registered with RegionConfig.Opaque.
func (r *Region) IsOpaque() bool { return r != nil && r.memory.IsOpaque }

// checkOpaque returns what keeps the start of an opaque buffer from being granted, if that is known
// without asking the module.
func (p *Peer) checkOpaque(memory mr.Segments, guard mr.Guard, length uint64, rights link.Rights) error {
	whole := memory.Contiguous(0, length)
	_, offset := guard.Locate(whole)
	switch {
	case p.conn.Grants() == nil:
		return errors.New("no cable leads to the peer")
	case uint64(len(whole)) != length:
		return errors.New("the buffer has several segments")
	case rights&link.Sink != 0 && offset%wire.FrameSize != 0:
		return errors.New("the destination does not start a page")
	}
	return nil
}

// divert gives a receive with MayDivert ordinary memory, once its message has begun to come in frames.
func (r *receive) divert(data *wire.Data) {
	if r.flags&MayDivert != 0 && data.Written == 0 && data.Status == 0 && r.guard.IsOpaque() {
		r.into, r.guard = append(r.into[:0], make([]byte, r.expected)), r.guard[:0]
	}
}

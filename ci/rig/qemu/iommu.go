package qemu

import "encoding/binary"

// QEMU's VT-d unit does not see a proxied device's DMA, which goes straight to the shared RAM. So this
// file walks the tables that the guest has built for it, in the legacy format. Nothing is cached, so
// an unmapped page is out of reach at once.

const (
	// iommuRootRegister holds the address of the root table.
	iommuRootRegister = 0xfed90020

	pageShift   = 12
	levelBits   = 9
	addressMask = 1<<52 - 1<<pageShift

	contextSize        = 16
	contextPresent     = 1
	contextTypeMask    = 3 << 2
	contextPassThrough = 2 << 2
	contextWidthMask   = 7

	pageReadable = 1
	pageWritable = 2
	pageLarge    = 1 << 7
)

// word returns 0, which is no valid entry, for an address outside RAM.
func (r *ram) word(address uint64) uint64 {
	if bytes := r.slice(address, 8); bytes != nil {
		return binary.LittleEndian.Uint64(bytes)
	}
	return 0
}

// translate returns where a bus address of the device in a slot of bus 0 leads, if it has the access.
func (r *ram) translate(root uint64, slot int, address uint64, write bool) (physical uint64, ok bool) {
	bus := r.word(root & addressMask)
	context := bus&addressMask + uint64(slot)<<3*contextSize
	entry := r.word(context)
	if bus&entry&contextPresent == 0 {
		return 0, false
	}
	if entry&contextTypeMask == contextPassThrough {
		return address, true
	}
	right := uint64(pageReadable)
	if write {
		right = pageWritable
	}
	levels := 2 + r.word(context+8)&contextWidthMask
	shift := pageShift + levels*levelBits
	if address>>shift != 0 {
		return 0, false
	}
	for {
		shift -= levelBits
		entry = r.word(entry&addressMask + address>>shift%(1<<levelBits)*8)
		if entry&right == 0 {
			return 0, false
		}
		if shift == pageShift || entry&pageLarge != 0 {
			return entry&addressMask + address%(1<<shift), true
		}
	}
}

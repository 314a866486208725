package ring

import "golang.org/x/sys/cpu"

// Copy is copy for a payload on its way into or out of a slot; the two must not overlap. It fetches
// ahead, also past its end, so the next frame's lines travel while this frame is being accounted for.
// The processor does not do that by itself, since each slot is a page of its own.
func Copy(dst, src []byte) int {
	size := min(len(dst), len(src))
	if size < 1024 || !cpu.X86.HasAVX {
		return copy(dst, src)
	}
	lines := size &^ 63
	if copyLines(&dst[0], &src[0], lines); lines < size {
		copy(dst[lines:], src[lines:])
	}
	return size
}

//go:noescape
func copyLines(dst, src *byte, size int)

//go:noescape
func prefetch(line *byte)

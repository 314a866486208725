//go:build !amd64

package ring

// Copy is copy for a payload on its way into or out of a slot.
func Copy(dst, src []byte) int { return copy(dst, src) }

func prefetch(*byte) {}

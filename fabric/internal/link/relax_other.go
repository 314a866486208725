//go:build !amd64

package link

// Relax is a step of a spin.
func Relax() {}

package device

import (
	"io/fs"
	"path"
	"strconv"
)

// Name returns the name of the device with that number.
func Name(index int) string { return prefix + strconv.Itoa(index) }

// Read returns one device. root is the file system's root.
func Read(root fs.FS, index int) (Device, error) { return read(root, path.Join(classDir, Name(index))) }

// HasDirectRing reports whether a device has a ring pair for direct receive. Older modules have none.
func HasDirectRing(root fs.FS, index int) bool {
	text, _ := fs.ReadFile(root, path.Join(classDir, Name(index), "direct_ring"))
	return string(text) == "1\n"
}

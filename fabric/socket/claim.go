package socket

import (
	"os"

	"golang.org/x/sys/unix"
)

// Claim keeps a name to the caller, among the processes of its network namespace, until the file is
// closed or the process ends. The error is unix.EADDRINUSE if another has the name.
func Claim(name string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Bind(fd, &unix.SockaddrUnix{Name: "@odl/claim/" + name}); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

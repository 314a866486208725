package dmabuf

import (
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"odl/fabric"
)

const size = 1 << 16

func memfd(t *testing.T, seals int) int {
	fd, err := unix.MemfdCreate("test", unix.MFD_ALLOW_SEALING)
	require.NoError(t, err)
	t.Cleanup(func() { unix.Close(fd) })
	require.NoError(t, unix.Ftruncate(fd, size))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	require.NoError(t, err)
	return fd
}

func TestAnUnalignedRangeIsShared(t *testing.T) {
	fd := memfd(t, unix.F_SEAL_SHRINK)
	b, err := Map(fd, 5001, 5, Write)
	require.NoError(t, err)
	defer b.Close()
	require.NoError(t, b.Begin(Write))
	require.Equal(t, 5, copy(b.Bytes(), "hello, world"))
	require.NoError(t, b.End(Write))

	got := make([]byte, 7)
	_, err = unix.Pread(fd, got, 5000)
	require.NoError(t, err)
	require.Equal(t, "\x00hello\x00", string(got))
}

func TestAStartWaitsOnlyForItsOwnBuffer(t *testing.T) {
	mapWhole := func(fd int) *Buffer {
		b, err := Map(fd, 0, size, ReadWrite)
		require.NoError(t, err)
		return b
	}
	fd := memfd(t, unix.F_SEAL_SHRINK)
	slow, alias, other := mapWhole(fd), mapWhole(fd), mapWhole(memfd(t, unix.F_SEAL_SHRINK))
	require.Same(t, slow.shared, alias.shared)

	slow.shared.starting.Lock() // as if it waited for a fence
	require.NoError(t, other.Begin(Write))
	slow.shared.starting.Unlock()

	require.NoError(t, slow.Begin(Write))
	slow.Close()
	require.Zero(t, alias.shared.writers.Load())
	alias.Close()
	other.Close()
	require.Empty(t, mapped.byInode)
}

func TestRefusals(t *testing.T) {
	null, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer null.Close()
	sealed := memfd(t, unix.F_SEAL_SHRINK)
	for name, c := range map[string]struct {
		fd             int
		offset, length uint64
		want           unix.Errno
	}{
		"the probe of NCCL and UCX": {-1, 0, 0, unix.EOPNOTSUPP},
		"a closed descriptor":       {1 << 20, 0, 1, unix.EBADF},
		"another kind of file":      {int(null.Fd()), 0, 1, unix.EINVAL},
		"a memfd that may shrink":   {memfd(t, 0), 0, 1, unix.EINVAL},
		"no bytes":                  {sealed, 0, 0, unix.EINVAL},
		"past the end":              {sealed, 1, size, unix.EINVAL},
		"a range that wraps":        {sealed, 2, math.MaxUint64, unix.EINVAL},
		"memory that will not map":  {memfd(t, unix.F_SEAL_SHRINK|unix.F_SEAL_WRITE), 0, 1, unix.EOPNOTSUPP},
	} {
		for _, open := range []func(int, uint64, uint64, Access) (*Buffer, error){Map, Open, OpenOpaque} {
			_, err := open(c.fd, c.offset, c.length, ReadWrite)
			require.Error(t, err, name)
			require.Equal(t, c.want, Errno(err), name)
		}
	}
}

func TestWithoutADirectRingTheRefusalNamesTheParameter(t *testing.T) {
	if fabric.CheckOpaque() == nil {
		t.Skip("this host has a direct ring")
	}
	_, err := Open(memfd(t, unix.F_SEAL_SHRINK|unix.F_SEAL_WRITE), 0, size, ReadWrite)
	require.ErrorContains(t, err, "direct_ring=Y")
}

package stream

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// openPair opens both ends of a simulated cable, each with stream 1.
func openPair(t testing.TB, index int) (a, b *device) {
	t.Setenv("ODL_LINK", "sim")
	end := func() *device {
		d, err := open(index)
		require.NoError(t, err)
		t.Cleanup(d.close)
		d.endpoint.Lock()
		defer d.endpoint.Unlock()
		require.True(t, d.tryOpen(1))
		return d
	}
	return end(), end()
}

func pass(from, to *device, data, into []byte) (unix.Errno, received) {
	from.endpoint.Lock()
	errno := from.send(&from.streams[1], 1, data)
	from.endpoint.Unlock()
	to.endpoint.Lock()
	defer to.endpoint.Unlock()
	return errno, to.take(&to.streams[1], into)
}

func TestTheSteadyStateAllocatesNothing(t *testing.T) {
	a, b := openPair(t, 12)
	for _, length := range []int{8, 100000} {
		data, into := make([]byte, length), make([]byte, length)
		allocations := testing.AllocsPerRun(300, func() {
			data[length-1]++
			if errno, got := pass(a, b, data, into); errno != 0 || got.errno != 0 || into[length-1] != data[length-1] {
				t.Fatal("the message did not arrive", errno, got.errno)
			}
		})
		require.Zero(t, allocations, "%d bytes", length)
	}
}

func TestASimulatedCableHasTwoEnds(t *testing.T) {
	openPair(t, 13)
	_, err := open(13)
	require.ErrorIs(t, err, unix.EBUSY)
}

func TestHandlesOpenedByThisHostsNameArePeers(t *testing.T) {
	t.Setenv("ODL_LINK", "sim")
	var ends []*device
	for _, name := range []string{"localhost", "LocalHost "} {
		d, err := openHost(name)
		require.NoError(t, err)
		t.Cleanup(d.close)
		require.Zero(t, d.run(func(d *device) unix.Errno {
			_, errno := d.openStream(1)
			return errno
		}))
		ends = append(ends, d)
	}
	into := make([]byte, 5)
	errno, got := pass(ends[0], ends[1], []byte("hello"), into)
	require.Equal(t, []any{unix.Errno(0), unix.Errno(0), "hello"}, []any{errno, got.errno, string(into)})
}

func TestASoftwarePathHasOneHandleAtEachEnd(t *testing.T) {
	t.Setenv("ODL_LINK", "sim")
	const hostID = "12345678"
	d, err := openHost(hostID)
	require.NoError(t, err)
	_, err = openHost(hostID)
	require.ErrorIs(t, err, unix.EBUSY)
	d.close()
	d, err = openHost(hostID)
	require.NoError(t, err)
	d.close()
}

func TestHandlesThatOpenAtOnceAreOnePeerToEachOther(t *testing.T) {
	t.Setenv("ODL_LINK", "sim")
	for range 20 {
		var ends [2]*device
		var opening sync.WaitGroup
		for i := range ends {
			opening.Go(func() {
				var err error
				ends[i], err = open(14)
				if assert.NoError(t, err) {
					ends[i].run(func(d *device) unix.Errno {
						d.tryOpen(1)
						return d.waitReady(time.Minute)
					})
				}
			})
		}
		opening.Wait()
		require.False(t, t.Failed())
		for i, from := range ends {
			into := []byte{0}
			errno, got := pass(from, ends[1-i], []byte{byte(1 + i)}, into)
			require.Equal(t, []any{unix.Errno(0), received{source: 1, length: 1}, byte(1 + i)}, []any{errno, got, into[0]})
			from.run(func(d *device) unix.Errno {
				assert.Len(t, d.peers, 1)
				return 0
			})
		}
		ends[0].close()
		ends[1].close()
	}
}

func TestAPanicEndsTheHandleWithErrors(t *testing.T) {
	a, _ := openPair(t, 12)
	blocked := make(chan unix.Errno)
	go func() {
		blocked <- a.run(func(d *device) unix.Errno { return d.take(&d.streams[1], make([]byte, 1)).errno })
	}()
	require.Equal(t, unix.EIO, a.run(func(*device) unix.Errno { panic("a bug") }))
	require.Equal(t, unix.EIO, <-blocked)
	require.Equal(t, unix.EIO, a.run(func(*device) unix.Errno { return 0 }))
}

package netconn

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"odl/internal/testrun"
)

// overSim runs a test on the two ends of a stream, in a process of its own. It is given one piece to send.
func overSim(t *testing.T, holdFor time.Duration, test func(a, b *Conn, piece []byte)) {
	if testrun.Role() == "" {
		stats := testrun.NewStats(t)
		testrun.StartSelf(t, "both ends", "ODL_LINK=sim", stats.Env()).Succeed()
		stats.RequireBytes("sim", maxPiece)
		return
	}
	holdTime = holdFor
	listener, err := Listen("localhost:0")
	require.NoError(t, err)
	defer listener.Close()
	a, err := Dial(t.Context(), listener.Addr().String())
	require.NoError(t, err)
	defer a.Close()
	b, err := listener.AcceptFor(time.Time{})
	require.NoError(t, err)
	defer b.Close()
	piece := make([]byte, maxPiece)
	_, _ = rand.NewChaCha8([32]byte{}).Read(piece)
	test(a, b, piece)
}

// writeUntilHeld starts a write, and returns a function that waits for its result.
func writeUntilHeld(t *testing.T, from, to *Conn, piece []byte) (wait func() error) {
	var writing errgroup.Group
	writing.Go(func() error {
		_, err := from.Write(piece)
		return err
	})
	require.Eventually(t, func() bool {
		to.station.Lock()
		defer to.station.Unlock()
		return to.hold.message != nil
	}, time.Minute, time.Millisecond)
	return writing.Wait
}

func requireReads(t *testing.T, from net.Conn, want []byte) {
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	require.NoError(t, err)
	require.True(t, bytes.Equal(want, got))
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func TestAReadThatComesAfterItsPieceTakesItInPlace(t *testing.T) {
	overSim(t, time.Hour, func(a, b *Conn, piece []byte) {
		got := make([]byte, len(piece))
		before := allocated()
		wait := writeUntilHeld(t, a, b, piece)
		n, err := b.Read(got)
		require.NoError(t, err)
		require.NoError(t, wait())
		require.True(t, bytes.Equal(piece, got[:n]))
		require.Less(t, allocated()-before, uint64(len(piece)/2), "an end has made a buffer for the piece")
	})
}

func TestAShortReadEndsAHold(t *testing.T) {
	overSim(t, time.Hour, func(a, b *Conn, piece []byte) {
		wait := writeUntilHeld(t, a, b, piece)
		requireReads(t, b, piece[:1])
		require.NoError(t, wait())
		requireReads(t, b, piece[1:])
	})
}

func TestBothEndsMayWriteBeforeTheyRead(t *testing.T) {
	overSim(t, time.Hour, func(a, b *Conn, piece []byte) {
		wait := writeUntilHeld(t, a, b, piece)
		_, err := b.Write(piece)
		require.NoError(t, err)
		require.NoError(t, wait())
		requireReads(t, a, piece)
		requireReads(t, b, piece)
	})
}

func TestAWriteEndsThoughNobodyReads(t *testing.T) {
	overSim(t, holdTime, func(a, b *Conn, piece []byte) {
		_, err := a.Write(piece)
		require.NoError(t, err)
		require.NoError(t, a.Close())
		requireReads(t, b, piece)
	})
}

func TestAHeldPieceThatIsTakenBackIsAReset(t *testing.T) {
	overSim(t, time.Hour, func(a, b *Conn, piece []byte) {
		wait := writeUntilHeld(t, a, b, piece)
		requireReads(t, b, piece)
		require.NoError(t, wait())

		wait = writeUntilHeld(t, a, b, piece)
		_ = a.Close() // it may report the piece
		require.ErrorIs(t, wait(), net.ErrClosed)
		_, err := b.Read(make([]byte, len(piece)))
		require.ErrorIs(t, err, errReset)
	})
}

func TestClosingTheReaderEndsAHold(t *testing.T) {
	overSim(t, time.Hour, func(a, b *Conn, piece []byte) {
		wait := writeUntilHeld(t, a, b, piece)
		requireReads(t, b, piece)
		require.NoError(t, wait())

		wait = writeUntilHeld(t, a, b, piece)
		require.NoError(t, b.Close())
		_ = wait() // as with TCP, the write that meets the closing may succeed
		_, err := a.Read(make([]byte, 1))
		require.Equal(t, io.EOF, err)
	})
}

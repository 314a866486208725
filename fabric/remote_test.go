package fabric

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestWriteAndRead(t *testing.T) {
	onEachLink(t, func(t *testing.T, a, b *side) {
		for _, size := range boundarySizes {
			target, sent, got := make([]byte, size+10), pattern(size, 3), make([]byte, size)
			key := b.register(target, AllowRead|AllowWrite).Key()
			a.post(Op{Verb: Write, Flags: HasData, Data: 4, Key: key, Address: 5, Buffer: one(sent)})
			a.post(Op{Verb: Read, Key: key, Address: 5, Buffer: [][]byte{got[:size/3], got[size/3:]}})
			require.Equal(t, []Status{OK, OK}, []Status{a.await(Sent).Status, a.await(Sent).Status})
			require.True(t, bytes.Equal(sent, got), "size %d", size)
			c := b.await(RemoteWrite)
			require.Equal(t, []uint64{4, uint64(size)}, []uint64{c.Data, c.Length})
			require.Equal(t, make([]byte, 10), append(target[:5:5], target[size+5:]...))
		}
	})
}

func TestBadAccessIsRefusedAndHarmless(t *testing.T) {
	onEachLink(t, func(t *testing.T, a, b *side) {
		target, data := make([]byte, 50_000), pattern(20_000, 1)
		writable, readable, closed := b.register(target, AllowWrite), b.register(target, AllowRead), b.register(target, AllowWrite)
		closed.Close()
		unmapped, err := unix.Mmap(-1, 0, 1<<16, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		require.NoError(t, err)
		hole := b.register(unmapped, AllowRead|AllowWrite)
		for i, op := range []Op{
			{Verb: Write, Key: writable.Key() + 1},
			{Verb: Write, Key: writable.Key(), Address: 30_001},
			{Verb: Write, Key: writable.Key(), Address: ^uint64(0) - 10},
			{Verb: Write, Key: readable.Key()},
			{Verb: Write, Key: closed.Key()},
			{Verb: Write, Key: hole.Key()},
			{Verb: Read, Key: hole.Key()},
			{Verb: Read, Key: writable.Key()},
			{Verb: Atomic, Operator: Sum, Datatype: Uint64, Key: readable.Key()},
			{Verb: Atomic, Operator: Sum, Datatype: Uint64, Key: hole.Key()},
		} {
			if op.Buffer = one(bytes.Clone(data)); op.Verb == Atomic {
				op.Buffer = one(data[:8])
			}
			a.post(op)
			require.Equal(t, ErrAccess, a.await(Sent).Status, "operation %d", i)
		}
		require.True(t, bytes.Equal(make([]byte, len(target)), target))
		a.post(Op{Verb: Write, Key: writable.Key(), Address: 30_000, Buffer: one(data)})
		require.Equal(t, OK, a.await(Sent).Status)
	})
}

func word(v uint64) [][]byte { return one(binary.LittleEndian.AppendUint64(nil, v)) }

func TestAtomicsApplyInOrder(t *testing.T) {
	onEachLink(t, func(t *testing.T, a, b *side) {
		const count = 300
		key := b.register(make([]byte, 8), AllowRead|AllowWrite).Key()
		var results [count + 2][][]byte
		for i := range results {
			results[i] = word(0)
			op := Op{Verb: Atomic, Operator: Sum, Datatype: Uint64, Key: key, Buffer: word(2), Result: results[i]}
			if i == count {
				op.Operator, op.Compare, op.Buffer = SwapEQ, word(2*count), word(2*count+2)
			} else if i > count {
				op.Operator, op.Buffer = Load, nil
			}
			a.post(op)
		}
		for i, result := range results {
			require.Equal(t, OK, a.await(Sent).Status)
			require.Equal(t, word(uint64(2*i)), result)
		}
	})
}

func TestWritesLandWhileTheTargetMakesNoCall(t *testing.T) {
	onEachLink(t, func(t *testing.T, a, b *side) {
		key := b.register(make([]byte, 1<<20), AllowRead|AllowWrite).Key()
		sent, got := pattern(1<<20, 1), make([]byte, 1<<20)
		b.Progress()
		a.post(Op{Verb: Write, Flags: Silent, Key: key, Buffer: one(sent)})
		a.post(Op{Verb: Read, Flags: Fence, Key: key, Buffer: one(got)})
		require.Eventually(t, func() bool {
			c, ok := a.inbox.take(Sent)
			return ok && c.Status == OK
		}, time.Minute, time.Millisecond)
		require.True(t, bytes.Equal(sent, got))
	})
}

// eraser reuses its memory as soon as it hears that a peer has read it.
type eraser struct {
	inbox
	memory []byte
}

func (e *eraser) Complete(c *Completion) {
	if c.Event == RemoteRead {
		clear(e.memory)
	}
	e.inbox.Complete(c)
}

func TestMemoryIsFreeOnceItsReadIsReported(t *testing.T) {
	env, want := map[string]string{"ODL_LINK": "sim", "ODL_SIM": "loss=0.3"}, pattern(100_000, 1)
	owner := &eraser{memory: make([]byte, len(want))}
	a, b := join(t, openSide(t, env, Config{}), openSide(t, env, Config{Handler: owner}))
	region, err := b.domain.Register(RegionConfig{Memory: one(owner.memory), Access: AllowRead, Notify: true})
	require.NoError(t, err)
	for range 5 {
		copy(owner.memory, want)
		got := make([]byte, len(want))
		a.post(Op{Verb: Read, Key: region.Key(), Buffer: one(got)})
		require.Equal(t, OK, a.await(Sent).Status)
		b.awaitIn(&owner.inbox, RemoteRead)
		require.True(t, bytes.Equal(want, got))
	}
}

package usb4

import (
	"bytes"
	"math/bits"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var hello = []byte("twenty-four bytes of it.")

func TestFramesCrossAndAreCounted(t *testing.T) {
	b := newBench(t)
	writes, reads := b.a.counter("register_writes"), b.a.counter("register_reads")
	total := 0
	for i := range 3 * testRingSize {
		data := bytes.Repeat([]byte{byte(i)}, []int{1, 4095, 4096}[i%3])
		total += len(data)
		b.a.send(data)
		require.Len(t, b.a.take(dataTx), 1)
		require.Equal(t, []frame{{data: data, sof: 1, eof: 2}}, b.b.take(dataRx))
		b.b.fill(dataRx)
	}
	assert.EqualValues(t, 3*testRingSize, b.a.counter("register_writes")-writes)
	assert.Equal(t, reads, b.a.counter("register_reads"))
	assert.EqualValues(t, total, b.a.counter("dma_read_bytes"))
	assert.EqualValues(t, total, b.b.counter("dma_write_bytes"))
	assert.EqualValues(t, total, b.cableCounter("bytes"))
	assert.EqualValues(t, 3*testRingSize, b.a.counter("tx_interrupts"))
	assert.EqualValues(t, 3*testRingSize, b.b.counter("rx_interrupts"))
	assert.EqualValues(t, 2, b.a.counter("paths"))
	assert.EqualValues(t, 2, b.a.counter("rings"))
	assert.Empty(t, b.complaints)
}

func TestSecondPortLeadsToAnotherHost(t *testing.T) {
	b := newBench(t)
	c := b.add("c")
	c.probe()
	require.NoError(t, b.Lay("A-b, a-c"))
	b.a.packets()
	c.packets()
	b.a.openTunnel(3)
	c.openTunnel(1)
	b.a.send(hello)
	assert.Len(t, c.take(dataRx), 1)
	assert.Empty(t, b.b.take(dataRx))

	c.sendPacket(6, 1, 7)
	assert.Equal(t, []packet{{6, 1<<63 | 3, []uint32{7}}}, b.a.packets())
	assert.ErrorContains(t, b.Lay("a-b,a-c,a-b"), "only 2 ports")
	assert.ErrorContains(t, b.Lay("a-x"), `no controller "x"`)
}

// Each of these guesses decides whether a frame that meets an obstacle waits for its end, or is dropped.
func TestFrameWaitsOrIsDropped(t *testing.T) {
	for guess, obstacle := range map[string]struct {
		raise, lower func(*bench)
		dropCounter  string
	}{
		"empty_ring_stalls": {
			func(b *bench) { b.b.stop(dataRx); b.b.start(dataRx, 0) }, func(b *bench) { b.b.fill(dataRx) }, "no_buffer",
		},
		"missing_path_stalls": {
			func(b *bench) { b.b.writeSpace(0, 1, 2*testHopID, 0) }, func(b *bench) { b.b.openTunnel(1) }, "no_path",
		},
		"dead_link_stalls": {
			func(b *bench) { require.NoError(t, b.Cut("0")) }, func(b *bench) { require.NoError(t, b.Plug("0")) }, "",
		},
	} {
		t.Run(guess, func(t *testing.T) {
			b := newBench(t, guess+"=Y")
			obstacle.raise(b)
			b.a.send(hello)
			assert.Empty(t, b.a.take(dataTx))
			obstacle.lower(b)
			assert.Len(t, b.a.take(dataTx), 1)
			assert.Len(t, b.b.take(dataRx), 1)

			b = newBench(t, guess+"=N")
			obstacle.raise(b)
			b.a.send(hello)
			assert.Len(t, b.a.take(dataTx), 1)
			obstacle.lower(b)
			assert.Empty(t, b.b.take(dataRx))
			if obstacle.dropCounter != "" {
				assert.EqualValues(t, 1, b.cableCounter(obstacle.dropCounter))
			}
		})
	}
}

func TestStalledPathDoesNotDrainUntilItsRingStops(t *testing.T) {
	b := newBench(t, "a.stalled_hopid=8")
	pending := func() bool { return b.a.readSpace(0, 5, 3)&(1<<28) != 0 }
	assert.False(t, pending())
	b.a.send(hello)
	b.b.send(hello)
	assert.Len(t, b.a.take(dataRx), 1, "only a's frames stall")
	b.a.writeSpace(0, 5, 2, 0)
	assert.True(t, pending())
	assert.EqualValues(t, 1, b.cableCounter("stalls"))
	b.a.stop(dataTx)
	assert.False(t, pending())
}

func TestE2EWaitsForABufferOfAnE2ERing(t *testing.T) {
	b := newBench(t)
	b.a.start(dataTx, 1<<28)
	b.a.send(hello)
	assert.Empty(t, b.b.take(dataRx))
	b.b.stop(dataRx)
	b.b.start(dataRx, 1<<28)
	assert.Empty(t, b.a.take(dataTx))
	b.b.fill(dataRx)
	assert.Len(t, b.b.take(dataRx), 1)
}

func TestDamage(t *testing.T) {
	for setting, flags := range map[string]uint32{"crc_ppm=1000000": 1, "garble_ppm=1000000": 0} {
		b := newBench(t, setting)
		b.a.send(hello)
		arrived := b.b.take(dataRx)[0]
		flipped := 0
		for i := range hello {
			flipped += bits.OnesCount8(hello[i] ^ arrived.data[i])
		}
		assert.Equal(t, 1, flipped, setting)
		assert.Equal(t, flags, arrived.errorFlags, setting)
		assert.Equal(t, hello, b.a.take(dataTx)[0].data, "the sender's memory is unchanged")
	}
}

func TestLossHasItsRateAndRepeatsWithItsSeed(t *testing.T) {
	arrivals := func(settings ...string) (numbers []byte) {
		b := newBench(t, settings...)
		for i := range 200 {
			b.a.send([]byte{byte(i)})
			for _, f := range b.b.take(dataRx) {
				numbers = append(numbers, f.data...)
			}
			b.b.fill(dataRx)
		}
		assert.EqualValues(t, 200-len(numbers), b.cableCounter("lost"))
		return numbers
	}
	first := arrivals("loss_ppm=250000")
	assert.InDelta(t, 150, len(first), 20)
	assert.Equal(t, first, arrivals("loss_ppm=250000"))
	assert.NotEqual(t, first, arrivals("loss_ppm=250000", "seed=2"))
	assert.Empty(t, arrivals("dead_hopid=8"))
	assert.Len(t, arrivals("dead_hopid=9"), 200)
}

func TestDuplicateNeedsABufferOfItsOwn(t *testing.T) {
	b := newBench(t, "dup_ppm=1000000")
	for i := range testRingSize / 2 {
		b.a.send([]byte{byte(i)})
	}
	var numbers []byte
	for _, f := range b.b.take(dataRx) {
		numbers = append(numbers, f.data...)
	}
	assert.Equal(t, []byte{0, 0, 1, 1, 2, 2, 3}, numbers)
	assert.EqualValues(t, 3, b.cableCounter("duplicated"))
}

func TestOnlyWatchedPagesAreCountedApart(t *testing.T) {
	b := newBench(t)
	_, _, from := b.a.slot(dataTx, 1)
	_, _, to := b.b.slot(dataRx, 2)
	require.NoError(t, b.Watch("a", []uint64{uint64(from) / pageSize}))
	require.NoError(t, b.Watch("b", []uint64{uint64(to) / pageSize}))
	for size := range 4 {
		b.a.send(hello[:1+size])
	}
	assert.EqualValues(t, 2, b.a.counter("watched_read_bytes"))
	assert.EqualValues(t, 3, b.b.counter("watched_write_bytes"))
	assert.Zero(t, b.a.counter("watched_write_bytes")+b.b.counter("watched_read_bytes"))
	assert.EqualValues(t, 5, b.a.controller.watchedBytes(uint64(from)-10, 15, false), "a frame may cross into a page")
}

// pass lets a bubble's time go by, and its timers run.
func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestLatencyAndRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// At 8 Mb/s a byte takes a microsecond.
		b := newBench(t, "latency_us=100", "rate_mbps=8")
		b.a.send(hello)
		b.a.send(hello)
		for _, wait := range []time.Duration{124 * time.Microsecond, 24 * time.Microsecond} {
			pass(wait - time.Microsecond)
			assert.Empty(t, b.b.take(dataRx))
			pass(time.Microsecond)
			assert.Len(t, b.b.take(dataRx), 1)
		}
	})
}

func TestMisuseIsReported(t *testing.T) {
	for complaint, misuse := range map[string]func(*driver){
		"not RAM":             func(d *driver) { d.stop(dataTx); d.write(0x14, 1); d.start(dataTx, 0); d.send(hello) },
		"given the index 8":   func(d *driver) { d.write(0x18, testRingSize<<16) },
		"with 0 descriptors":  func(d *driver) { d.write(optionsOf(4), 1<<31) },
		"SOF 3 and EOF 2":     func(d *driver) { d.post(dataTx, hello, 3, 2) },
		"a size of 2":         func(d *driver) { d.controller.ReadRegister(0x38200, 2) },
		"wrong CRC":           func(d *driver) { d.post(controlTx, hello, 1, 1) },
		"1 words of data":     func(d *driver) { d.sendPacket(2, 0, addressWord(2, 0, 0, 2), 0) },
		"cannot have 3 bytes": func(d *driver) { d.post(controlTx, hello[:3], 1, 1) },
	} {
		b := newBench(t)
		misuse(b.a)
		require.Len(t, b.complaints, 1, complaint)
		assert.Contains(t, b.complaints[0], complaint)
		assert.EqualValues(t, 1, b.a.counter("misuses"))
	}
}

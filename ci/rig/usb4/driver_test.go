package usb4

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

// Where the tests' driver keeps things. It spells out the register numbers of the kernel's
// headers, so that a wrong constant in the model is not wrong here too.
const (
	testRingSize  = 8
	testRingBytes = 0x10000
	testHopID     = 8
)

// driver does to a controller what thunderbolt.ko does, with ring 0 and ring 1.
type driver struct {
	t          testing.TB
	controller *Controller
	ram        []byte
	// interrupts has the data of each message, which is the vector's number.
	interrupts []uint32
	// posted and taken are indexed by queue: twice the ring's number, and one more to receive.
	posted, taken [4]uint32
}

const (
	controlTx = iota
	controlRx
	dataTx
	dataRx
)

func (d *driver) Translate(address uint64, _ bool) (uint64, bool) { return address, true }

func (d *driver) Memory(address uint64, length int) []byte {
	if address > uint64(len(d.ram)-length) {
		return nil
	}
	return d.ram[address:][:length]
}

func (d *driver) Interrupt(_ uint64, data uint32) { d.interrupts = append(d.interrupts, data) }

func (d *driver) write(offset, value uint32) {
	d.controller.WriteRegister(0xfe000000+uint64(offset), 4, value)
}

func (d *driver) read(offset uint32) uint32 {
	return d.controller.ReadRegister(0xfe000000+uint64(offset), 4)
}

func (d *driver) statusBit(queue uint32) uint32 { return queue/2 + queue%2*d.read(0x39640) }

func (d *driver) mask(queue uint32)   { d.write(0x38208, 1<<d.statusBit(queue)) }
func (d *driver) unmask(queue uint32) { d.write(0x38200, d.read(0x38200)|1<<d.statusBit(queue)) }

func optionsOf(queue uint32) uint32 { return 0x19800 + queue%2*0x10000 + queue/2*32 }
func blockOf(queue uint32) uint32   { return queue%2*0x8000 + queue/2*16 }

// start starts a queue, with the vector of the same number.
func (d *driver) start(queue, options uint32) {
	d.posted[queue], d.taken[queue] = 0, 0
	d.write(blockOf(queue), queue*testRingBytes)
	d.write(blockOf(queue)+12, testRingSize)
	d.write(optionsOf(queue)+4, 1<<1<<16|1<<2)
	d.write(optionsOf(queue), 1<<31|options)
	bit := d.statusBit(queue)
	d.write(0x38c40+bit/8*4, d.read(0x38c40+bit/8*4)|queue<<(bit%8*4))
	d.write(0x3c000+16*queue+8, queue)
	d.unmask(queue)
}

func (d *driver) stop(queue uint32) { d.write(optionsOf(queue), 0) }

func (d *driver) slot(queue, index uint32) (descriptor, buffer []byte, address uint32) {
	address = queue*testRingBytes + 4096*(1+index)
	return d.ram[queue*testRingBytes+16*index:], d.ram[address:][:4096], address
}

func (d *driver) post(queue uint32, data []byte, sof, eof uint32) {
	descriptor, buffer, address := d.slot(queue, d.posted[queue])
	copy(buffer, data)
	binary.LittleEndian.PutUint64(descriptor, uint64(address))
	binary.LittleEndian.PutUint32(descriptor[8:], uint32(len(data))&0xfff|eof<<12|sof<<16|0xc<<20)
	d.posted[queue] = (d.posted[queue] + 1) % testRingSize
	d.write(blockOf(queue)+8, d.posted[queue]<<(16*(1-queue%2)))
}

// take returns the queue's completed frames, with their flags in errorFlags.
func (d *driver) take(queue uint32) (frames []frame) {
	for ; d.taken[queue] != d.posted[queue]; d.taken[queue] = (d.taken[queue] + 1) % testRingSize {
		descriptor, buffer, _ := d.slot(queue, d.taken[queue])
		word := binary.LittleEndian.Uint32(descriptor[8:])
		if word>>20&2 == 0 {
			break
		}
		data := append([]byte(nil), buffer[:(word-1)&0xfff+1]...)
		frames = append(frames, frame{data: data, eof: word >> 12 & 15, sof: word >> 16 & 15, errorFlags: word >> 20 & 5})
	}
	return frames
}

func (d *driver) fill(queue uint32) {
	for (d.posted[queue]+1)%testRingSize != d.taken[queue] {
		d.post(queue, nil, 0, 0)
	}
}

func (d *driver) send(data []byte) { d.post(dataTx, data, 1, 2) }

func (d *driver) sendPacket(kind uint32, route uint64, body ...uint32) {
	d.post(controlTx, packet{kind, route, body}.bytes(), kind, kind)
}

// packets returns all that the control ring has to deliver.
func (d *driver) packets() (all []packet) {
	for {
		d.fill(controlRx)
		frames := d.take(controlRx)
		if len(frames) == 0 {
			return all
		}
		for _, f := range frames {
			p, err := parsePacket(f.eof, f.data)
			require.NoError(d.t, err)
			require.Zero(d.t, f.sof)
			all = append(all, p)
		}
	}
}

func addressWord(space, adapter, offset, count uint32) uint32 {
	return offset | count<<13 | adapter<<19 | space<<25
}

func (d *driver) readSpace(space, adapter, offset uint32) uint32 {
	d.sendPacket(1, 0, addressWord(space, adapter, offset, 1))
	replies := d.packets()
	require.Len(d.t, replies, 1)
	return replies[0].body[1]
}

func (d *driver) writeSpace(space, adapter, offset, value uint32) {
	d.sendPacket(2, 0, addressWord(space, adapter, offset, 1), value)
	require.NotEmpty(d.t, d.packets())
}

// openTunnel joins ring 1 to the port at a lane, both ways.
func (d *driver) openTunnel(lane uint32) {
	d.writeSpace(0, 5, 2*1, 1<<31|lane<<11|testHopID)
	d.writeSpace(0, lane, 2*testHopID, 1<<31|5<<11|1)
}

func (d *driver) counter(name string) uint64 {
	return counter(d.t, d.controller.network, d.controller.name, name)
}

func counter(t testing.TB, n *Network, owner, name string) uint64 {
	counters, err := n.Counters(owner)
	require.NoError(t, err)
	require.Contains(t, counters, name)
	return counters[name]
}

// bench is controllers a and b, with a cable, a tunnel and full receive rings.
type bench struct {
	*Network
	t          testing.TB
	a, b       *driver
	complaints []string
}

func newBench(t testing.TB, settings ...string) *bench {
	b := &bench{t: t}
	b.Network = NewNetwork(func(complaint string) { b.complaints = append(b.complaints, complaint) })
	b.a, b.b = b.add("a"), b.add("b")
	b.set(settings...)
	require.NoError(t, b.Lay("a-b"))
	b.a.probe()
	b.b.probe()
	for _, d := range []*driver{b.a, b.b} {
		d.packets()
		d.openTunnel(1)
		d.clearInterrupts()
	}
	return b
}

func (b *bench) add(name string) *driver {
	c, err := b.Add(name)
	require.NoError(b.t, err)
	d := &driver{t: b.t, controller: c, ram: make([]byte, 4*testRingBytes)}
	c.Power(d)
	return d
}

func (d *driver) probe() {
	d.controller.WriteConfig(0x42, 2, 0x8000)
	if d.controller.ReadConfig(0, 2) == 0x8086 {
		d.write(0x39864, 1<<2)
	}
	for queue := range uint32(4) {
		d.start(queue, 0)
	}
	d.fill(dataRx)
}

func (d *driver) clearInterrupts() {
	d.write(0x37808, ^uint32(0))
	d.interrupts = nil
}

func (b *bench) set(settings ...string) {
	for _, setting := range settings {
		require.NoError(b.t, b.Set(setting))
	}
}

func (b *bench) cableCounter(name string) uint64 { return counter(b.t, b.Network, "cable0", name) }

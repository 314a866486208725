package usb4

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	// With this many, every ring's interrupt fits in the first status register.
	maxRings    = 16
	controlRing = 0

	// A ring has a block of registers, and a block of options.
	ringStride     = 16
	ringBaseLow    = 0
	ringBaseHigh   = 4
	ringIndex      = 8
	ringSize       = 12
	optionsStride  = 32
	optionsPDFMask = 4

	optionEnable = 1 << 31
	optionE2E    = 1 << 28

	descriptorSize = 16
	maxFrame       = 4096

	flagCRCError  = 0x1
	flagCompleted = 0x2
	flagInterrupt = 0x8
)

// ring is a running transmit or receive ring. A stopped one is all zeros.
type ring struct {
	running, receives, e2e bool
	number                 uint32
	base                   uint64
	size                   uint32
	// The descriptors from next up to posted belong to the controller.
	next, posted uint32

	// The rest is for transmit rings. postedAt holds a time for each descriptor.
	postedAt []time.Time
	// wireFreeAt is when the last frame had left, at the set rate.
	wireFreeAt time.Time
	// timed is set while a timer is due to move the next frame.
	timed bool
	// blocked is set while a live link holds the next frame back.
	blocked bool
}

// descriptor is a copy of a ring's entry.
type descriptor struct {
	address  uint64
	length   int
	sof, eof uint32
	flags    uint32
	// word is the entry's third word, in the guest's memory.
	word *uint32
}

// ringCount includes the control ring.
func (c *Controller) ringCount() uint32 { return uint32(c.settings.ringPairs) + 1 }

// runningRings leaves out the control rings.
func (c *Controller) runningRings() (count uint64) {
	for _, rings := range [][]ring{c.tx[1:], c.rx[1:]} {
		for i := range rings {
			if rings[i].running {
				count++
			}
		}
	}
	return count
}

// ringAt returns the ring whose block, in an array of blocks, has its register at this distance from the array's start.
func (c *Controller) ringAt(distance, stride, register uint32) (number uint32, ok bool) {
	return distance / stride, distance%stride == register && distance/stride < c.ringCount()
}

func (c *Controller) writeRingRegister(offset, value uint32) {
	if n, ok := c.ringAt(offset-regTxRing, ringStride, ringIndex); ok {
		c.post(&c.tx[n], value>>16)
	} else if n, ok := c.ringAt(offset-regRxRing, ringStride, ringIndex); ok {
		c.post(&c.rx[n], value&0xffff)
	} else if n, ok := c.ringAt(offset-regTxOptions, optionsStride, 0); ok {
		c.setOptions(&c.tx[n], ring{number: n}, regTxRing, value)
	} else if n, ok := c.ringAt(offset-regRxOptions, optionsStride, 0); ok {
		c.setOptions(&c.rx[n], ring{number: n, receives: true}, regRxRing, value)
	}
}

// setOptions starts or stops r. A start fills it from fresh and from the ring's block among blocks.
func (c *Controller) setOptions(r *ring, fresh ring, blocks, options uint32) {
	switch {
	case options&optionEnable == 0:
		*r = ring{}
	case !r.running:
		block := blocks + fresh.number*ringStride
		fresh.base = uint64(c.registers[block+ringBaseHigh])<<32 | uint64(c.registers[block+ringBaseLow])
		fresh.size = c.registers[block+ringSize] & 0xffff
		if fresh.size == 0 || fresh.base%descriptorSize != 0 {
			c.misused("ring %d was started with %d descriptors at %#x", fresh.number, fresh.size, fresh.base)
			return
		}
		fresh.running, fresh.postedAt = true, make([]time.Time, fresh.size)
		*r = fresh
	}
	r.e2e = r.running && options&optionE2E != 0
	c.network.settle()
}

// post takes the driver's new index.
func (c *Controller) post(r *ring, index uint32) {
	if !r.running {
		return
	}
	if index >= r.size {
		c.misused("ring %d of %d descriptors was given the index %d", r.number, r.size, index)
		return
	}
	for now := time.Now(); r.posted != index; r.posted = (r.posted + 1) % r.size {
		r.postedAt[r.posted] = now
	}
	switch {
	case r.number != controlRing:
		c.network.moveFrames()
	case r.receives:
		c.emptyInbox()
	default:
		c.readControlRing()
	}
}

// dma returns a range of the machine's memory. Every access of the controller passes here.
// One outside RAM, or that an IOMMU refuses, stops the ring.
func (c *Controller) dma(r *ring, address uint64, length int, write bool) []byte {
	var memory []byte
	if c.machine != nil {
		memory = c.reach(address, length, write)
	}
	if memory == nil {
		c.misused("ring %d leads to %d bytes at %#x, which are not RAM that it may use", r.number, length, address)
		*r = ring{}
	}
	return memory
}

// reach returns up to a page's worth of memory, or nil. An IOMMU may put its two pages apart; a read then gets a copy.
func (c *Controller) reach(address uint64, length int, write bool) []byte {
	first, ok := c.machine.Translate(address, write)
	inFirst := int(pageSize - address%pageSize)
	if !ok {
		return nil
	}
	if length <= inFirst {
		return c.machine.Memory(first, length)
	}
	second, ok := c.machine.Translate(address+uint64(inFirst), write)
	if ok && second == first+uint64(inFirst) {
		return c.machine.Memory(first, length)
	}
	head, tail := c.machine.Memory(first, inFirst), c.machine.Memory(second, length-inFirst)
	if !ok || write || head == nil || tail == nil {
		return nil
	}
	return slices.Concat(head, tail)
}

// peek returns the next descriptor that the controller owns, if there is one.
func (c *Controller) peek(r *ring) (d descriptor, ok bool) {
	if r.next == r.posted {
		return d, false
	}
	entry := c.dma(r, r.base+uint64(r.next)*descriptorSize, descriptorSize, true)
	if entry == nil {
		return d, false
	}
	d.address, d.word = binary.LittleEndian.Uint64(entry), (*uint32)(unsafe.Pointer(&entry[8]))
	word := atomic.LoadUint32(d.word)
	d.length, d.eof, d.sof, d.flags = int(word&0xfff), word>>12&0xf, word>>16&0xf, word>>20
	if d.length == 0 {
		d.length = maxFrame
	}
	return d, true
}

// complete gives the next descriptor back. The guest is running meanwhile, so that takes one store, after the data.
func (c *Controller) complete(r *ring, d descriptor, errorFlags uint32) {
	flags := d.flags&flagInterrupt | flagCompleted | errorFlags
	atomic.StoreUint32(d.word, uint32(d.length%maxFrame)|d.eof<<12|d.sof<<16|flags<<20)
	r.next = (r.next + 1) % r.size
	if flags&flagInterrupt != 0 {
		c.raise(r)
	}
}

// frame is what one descriptor carries.
type frame struct {
	data       []byte
	sof, eof   uint32
	errorFlags uint32
}

// nextFrame returns the frame that a transmit ring would send next. Its data is still in the guest's memory.
func (c *Controller) nextFrame(r *ring) (frame, descriptor, bool) {
	d, ok := c.peek(r)
	if !ok {
		return frame{}, d, false
	}
	data := c.dma(r, d.address, d.length, false)
	return frame{data: data, sof: d.sof, eof: d.eof}, d, data != nil
}

// receive places a frame in a ring's next buffer, and reports whether there was one.
func (c *Controller) receive(r *ring, f frame) bool {
	d, ok := c.peek(r)
	if !ok {
		return false
	}
	buffer := c.dma(r, d.address, len(f.data), true)
	if buffer == nil {
		return false
	}
	d.length, d.sof, d.eof = copy(buffer, f.data), f.sof, f.eof
	c.complete(r, d, f.errorFlags)
	return true
}

// accepts reports whether a receive ring's masks admit the frame's SOF and EOF values.
func (c *Controller) accepts(r *ring, f frame) bool {
	masks := c.registers[regRxOptions+r.number*optionsStride+optionsPDFMask]
	return r.running && masks>>(16+f.sof)&1 != 0 && masks>>f.eof&1 != 0
}

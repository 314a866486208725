package transport

// GPU memory, which NCCL registers as a dma-buf. It is always opaque, even if the CPU could map it:
// NCCL orders its kernels against a device's DMA, and not against the CPU's copies.

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"odl/fabric"
	"odl/internal/dmabuf"
)

// flushKey names the byte of each endpoint that its peers' flushes write to.
const flushKey = 1

// gpuSetting reports whether ODL_NCCL_DMABUF asks for GPU memory.
func gpuSetting() (bool, error) {
	switch text := strings.TrimSpace(os.Getenv("ODL_NCCL_DMABUF")); text {
	case "", "0":
		return false, nil
	case "1":
		return true, nil
	default:
		return false, fmt.Errorf("%w: ODL_NCCL_DMABUF=%q: takes 0 or 1", errUsage, text)
	}
}

// checkGPU returns why GPU memory must not be offered, or nil.
func checkGPU() error {
	// After a lost frame, a page holds the bytes of the next until it is repaired. The LL protocols
	// would take those for theirs, since they poll the buffer and do not wait for the completion.
	if !strings.EqualFold(strings.TrimSpace(os.Getenv("NCCL_PROTO")), "Simple") {
		return errors.New("it needs NCCL_PROTO=Simple")
	}
	return fabric.CheckOpaque()
}

// newFlushDomain returns the only memory that peers may touch.
func newFlushDomain() (*fabric.Domain, error) {
	domain := fabric.NewDomain()
	_, err := domain.Register(fabric.RegionConfig{Memory: [][]byte{make([]byte, 1)}, Key: flushKey, Access: fabric.AllowWrite})
	return domain, err
}

// registerGPU takes the memory's address on the GPU, by which transfers then name it.
func (t *transport) registerGPU(address, size uint64, fd int, offset uint64) (uint64, error) {
	if !t.offersGPU {
		return 0, fmt.Errorf("%w: only host memory can be registered", errUsage)
	}
	buffer, err := dmabuf.OpenOpaque(fd, offset, size, dmabuf.ReadWrite)
	if err != nil {
		return 0, err
	}
	var region *fabric.Region
	err = buffer.Begin(dmabuf.ReadWrite)
	if err == nil {
		region, err = t.domain.Register(fabric.RegionConfig{Memory: [][]byte{buffer.Bytes()}, Base: address, KeyBits: 64, Opaque: buffer.Opaque()})
	}
	if err != nil {
		buffer.Close()
		return 0, err
	}
	t.dmabufs.Store(region, buffer)
	return region.Key(), nil
}

// flush returns a request that ends once the GPU has what was received into parts, or 0 if there is
// nothing to wait for. The controller's writes may still be on their way when it reports them, but on
// PCIe its reads do not overtake them. So it is made to read one byte, by sending that to the peer.
func (t *transport) flush(c *connection, parts []part) (uint64, error) {
	for _, p := range parts {
		if len(p.memory) == 0 || !p.region.IsOpaque() {
			continue
		}
		r, id := c.begin(1)
		if r == nil {
			return 0, fmt.Errorf("%w: a flush finds all %d requests in use", errUsage, maxRequests)
		}
		p.memory = p.memory[:1]
		c.op = fabric.Op{Verb: fabric.Write, Key: flushKey, Cookie: fabric.Cookie{Extra: id * maxGroup}}
		c.op.Buffer, c.op.Regions, _ = c.stage(p)
		err := c.Post(&c.op)
		for errors.Is(err, fabric.ErrAgain) {
			// NCCL does not call again: it takes a missing request for a finished one.
			t.endpoint.Core().Progress()
			err = c.Post(&c.op)
		}
		return id, err
	}
	return 0, nil
}

// excusesFlush reports whether a flush has failed only because the peer has left, as it may once its
// sends are complete. It had our answer first, so the bytes landed at least a round trip ago.
func excusesFlush(done *fabric.Completion) bool {
	return done.Verb == fabric.Write && (done.Status == fabric.ErrPeerClosed || done.Status == fabric.ErrPeerLost)
}

// Package transport is the logic of the NCCL and RCCL network plugin.
//
// A process has one endpoint, which NCCL sees as one device; the core picks the cable for each peer.
// NCCL's listeners and connections are those of package socket, and each transfer is a tagged message
// with NCCL's own tag. Only closing ever waits.
package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"odl/fabric"
	"odl/fabric/socket"
	"odl/internal/dmabuf"
	"odl/internal/fifo"
	"odl/internal/handle"
)

const (
	maxConnections = 1 << 16
	// maxTransfer is what NCCL assumes of plugins too old to state it. Sizes are reported as ints.
	maxTransfer = 1 << 30
	// NCCL's handle for a listener is handleMagic, the listener's service, and the endpoint's address.
	handleMagic = "odl2"
	handleSize  = len(handleMagic) + 8 + fabric.AddressSize
	// closeTime is how long closing waits for a peer that does not answer.
	closeTime = 250 * time.Millisecond
)

// errUsage marks a mistake of the caller's, as opposed to a failure of the link or the peer.
var errUsage = errors.New("invalid use of the plugin")

type transport struct {
	endpoint    *socket.Endpoint
	domain      *fabric.Domain
	connections handle.Table[connection]
	// broken says that a panic has closed the endpoint.
	broken atomic.Bool
	// wantsGPU is ODL_NCCL_DMABUF, which says that peers may receive into GPU memory. offersGPU says that
	// we may too. dmabufs maps each such region to its buffer.
	wantsGPU, offersGPU bool
	dmabufs             sync.Map

	// The endpoint's mutex guards the rest. lastNumber counts listeners and connections.
	lastNumber uint64
	// backlogs holds each listener's connections that NCCL has not accepted yet.
	backlogs map[uint64]*fifo.Queue[*socket.Conn]
	// dialing holds the connections that NCCL has asked for and not been given yet, by their handles.
	dialing map[[handleSize]byte]*socket.Conn
	// open counts each peer's connections.
	open map[fabric.Address]int
}

func open() (*transport, error) {
	t := &transport{
		domain: fabric.NewDomain(), backlogs: map[uint64]*fifo.Queue[*socket.Conn]{},
		dialing: map[[handleSize]byte]*socket.Conn{}, open: map[fabric.Address]int{},
	}
	var err error
	if t.wantsGPU, err = gpuSetting(); err != nil {
		return nil, err
	}
	flushes, err := newFlushDomain()
	if err != nil {
		return nil, err
	}
	t.endpoint, err = socket.Open(socket.Config{
		Core:   fabric.Config{Handler: t, Domain: flushes},
		Events: socket.Events{Broken: func() { t.broken.Store(true) }},
	})
	return t, err
}

// listen fills in a handle and returns the listener's number, which is also its service.
func (t *transport) listen(handle *[handleSize]byte) uint64 {
	t.endpoint.Lock()
	defer t.endpoint.Unlock()
	t.lastNumber++
	listener, backlog, address := t.lastNumber, new(fifo.Queue[*socket.Conn]), t.endpoint.Core().Address().Bytes()
	t.backlogs[listener] = backlog
	t.endpoint.Listen(listener, backlog.Push)
	_ = append(binary.LittleEndian.AppendUint64(append(handle[:0], handleMagic...), listener), address[:]...)
	return listener
}

func parseHandle(handle *[handleSize]byte) (listener uint64, address fabric.Address, err error) {
	magic, rest := handle[:len(handleMagic)], handle[len(handleMagic):]
	if string(magic) != handleMagic {
		return 0, address, fmt.Errorf("%w: the peer does not use this plugin, or uses another release of it", errUsage)
	}
	address, err = fabric.ParseAddress(rest[8:])
	return binary.LittleEndian.Uint64(rest), address, err
}

// connect returns nil until the listener's process has answered, and NCCL calls it again. A failure
// must be reported here: NCCL starts no transfer before its own accepts are done too.
func (t *transport) connect(handle *[handleSize]byte) (*connection, error) {
	listener, address, err := parseHandle(handle)
	if err != nil {
		return nil, err
	}
	t.endpoint.Lock()
	defer t.endpoint.Unlock()
	conn := t.dialing[*handle]
	if conn == nil {
		conn, err = t.endpoint.Dial(address, listener)
		if err != nil {
			return nil, err
		}
		t.dialing[*handle] = conn
	}
	t.endpoint.Progress()
	switch {
	case conn.Established():
		delete(t.dialing, *handle)
		return t.add(conn)
	case conn.Err() != nil:
		delete(t.dialing, *handle)
		conn.Close()
		return nil, fmt.Errorf("connecting to %s: %w", address, conn.Err())
	case t.broken.Load():
		return nil, fabric.ErrInternal
	}
	return nil, nil
}

// accept returns nil while nobody has connected.
func (t *transport) accept(listener uint64) (*connection, error) {
	t.endpoint.Lock()
	defer t.endpoint.Unlock()
	t.endpoint.Progress()
	switch backlog := t.backlogs[listener]; {
	case backlog == nil:
		return nil, fmt.Errorf("%w: the listener is not open", errUsage)
	case backlog.Len() > 0:
		return t.add(backlog.Pop())
	case t.broken.Load():
		return nil, fabric.ErrInternal
	}
	return nil, nil
}

func (t *transport) closeListener(listener uint64) {
	t.endpoint.Lock()
	defer t.endpoint.Unlock()
	t.endpoint.Listen(listener, nil)
	for backlog := t.backlogs[listener]; backlog != nil && backlog.Len() > 0; {
		backlog.Pop().Close()
	}
	delete(t.backlogs, listener)
}

func (t *transport) add(conn *socket.Conn) (*connection, error) {
	if t.connections.Len() >= maxConnections {
		conn.Close()
		return nil, fmt.Errorf("%w: all %d connections are open", errUsage, maxConnections)
	}
	t.lastNumber++
	handle := t.connections.Add(nil)
	c := &connection{Conn: conn, number: t.lastNumber*maxConnections + uint64(handle)}
	t.connections.Set(handle, c)
	t.open[conn.RemoteAddress()]++
	return c, nil
}

func (t *transport) find(number uint64) *connection {
	if c := t.connections.Find(number % maxConnections); c != nil && c.number == number {
		return c
	}
	return nil
}

// close abandons a connection's transfers, as NCCL does when it aborts a communicator. Deregistering
// their memory is what stops them using it.
func (t *transport) close(c *connection) {
	t.endpoint.Lock()
	defer t.endpoint.Unlock()
	c.Close()
	t.connections.Remove(uint32(c.number % maxConnections))
	peer := c.RemoteAddress()
	t.open[peer]--
	if t.open[peer] > 0 {
		return
	}
	delete(t.open, peer)
	// The process may now end without its exit handlers. The peer must first learn that its sends arrived.
	for start := time.Now(); c.Closing() && time.Since(start) < closeTime; {
		t.endpoint.Progress()
		t.endpoint.Unlock()
		t.endpoint.Lock()
	}
}

// register gives peers no rights. A region only ensures that an aborted job's memory is let go.
func (t *transport) register(memory []byte) (uint64, error) {
	region, err := t.domain.Register(fabric.RegionConfig{Memory: [][]byte{memory}, KeyBits: 64})
	if err != nil {
		return 0, err
	}
	return region.Key(), nil
}

func (t *transport) deregister(key uint64) error {
	region := t.domain.Lookup(key)
	if region == nil {
		return fmt.Errorf("%w: the memory is not registered", errUsage)
	}
	t.endpoint.Core().CloseRegion(region)
	if buffer, ok := t.dmabufs.LoadAndDelete(region); ok {
		buffer.(*dmabuf.Buffer).Close()
	}
	return nil
}

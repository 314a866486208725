package main

import (
	"cmp"
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"odl/ci/cablecost/job"
	"odl/fabric"
)

// longKey names each end's long buffer.
const longKey = 1

// sleeper is what an endpoint of this tree has, and the release's lacks.
type sleeper interface {
	BeginSleep() (eventfd int, ok bool)
	EndSleep()
}

type odlChannel struct {
	endpoint *fabric.Endpoint
	peer     *fabric.Peer
	sleeps   bool
	// long lists the region of the long buffer.
	long  []*fabric.Region
	slots [job.Window]operation
}

// operation has its outcome once isDone.
type operation struct {
	pieces [1][]byte
	status fabric.Status
	peer   *fabric.Peer
	isDone atomic.Bool
}

func openODL(isDialler, sleeps bool, addressFile string, long memory) (c *odlChannel, err error) {
	domain := fabric.NewDomain()
	config := fabric.RegionConfig{Memory: [][]byte{long.bytes()}, Access: fabric.AllowRead | fabric.AllowWrite, Key: longKey}
	long.describe(&config)
	region, err := domain.Register(config)
	if err != nil {
		return nil, err
	}
	c = &odlChannel{sleeps: sleeps, long: []*fabric.Region{region}}
	if c.endpoint, err = fabric.Open(fabric.Config{Handler: c, Domain: domain}); err != nil {
		return nil, err
	}
	if !isDialler {
		address := c.endpoint.Address().Bytes()
		return c, os.WriteFile(addressFile, address[:], 0o600)
	}
	encoded, err := os.ReadFile(addressFile)
	if err != nil {
		return nil, err
	}
	address, err := fabric.ParseAddress(encoded)
	if err == nil {
		c.peer, err = c.endpoint.Peer(address)
	}
	return c, err
}

// Complete implements fabric.Handler.
func (c *odlChannel) Complete(completion *fabric.Completion) {
	if completion.Event == fabric.Sent || completion.Event == fabric.Received {
		o := &c.slots[completion.Cookie.Context]
		o.status, o.peer = completion.Status, completion.Peer
		o.isDone.Store(true)
	}
}

func (c *odlChannel) finish(slot int, _ bool, _ []byte) error {
	o := &c.slots[slot]
	for !o.isDone.Swap(false) {
		if !c.endpoint.Progress() && c.sleeps {
			c.sleep(o)
		}
	}
	if o.status != fabric.OK {
		return fmt.Errorf("an operation failed: %w", o.status)
	}
	// The first sender becomes the peer.
	c.peer = cmp.Or(c.peer, o.peer)
	return nil
}

func (c *odlChannel) sleep(o *operation) {
	endpoint := any(c.endpoint).(sleeper)
	eventfd, ok := endpoint.BeginSleep()
	if !ok {
		return
	}
	if !o.isDone.Load() {
		var count [8]byte
		_, _ = unix.Read(eventfd, count[:]) // a signal only costs another turn
	}
	endpoint.EndSleep()
}

func (c *odlChannel) regionsOf(buffer []byte) []*fabric.Region {
	if len(buffer) == job.Long {
		return c.long
	}
	return nil
}

func (c *odlChannel) post(slot int, verb fabric.Verb, buffer []byte, address int) error {
	pieces := c.slots[slot].pieces[:]
	pieces[0] = buffer
	return c.endpoint.Post(&fabric.Op{
		Verb: verb, Peer: c.peer, Buffer: pieces, Regions: c.regionsOf(buffer), Key: longKey, Address: uint64(address),
		Cookie: fabric.Cookie{Context: uint64(slot)},
	})
}

func (c *odlChannel) begin(slot int, isSender bool, message []byte) error {
	if isSender {
		return c.post(slot, fabric.Send, message, 0)
	}
	pieces := c.slots[slot].pieces[:]
	pieces[0] = message
	return c.endpoint.Receive(&fabric.Receive{
		Peer: c.peer, Buffer: pieces, Regions: c.regionsOf(message), Cookie: fabric.Cookie{Context: uint64(slot)},
	})
}

// await finishes the operation in the first slot, unless it has failed to begin.
func (c *odlChannel) await(err error) error {
	if err != nil {
		return err
	}
	return c.finish(0, false, nil)
}

func (c *odlChannel) send(message []byte) error    { return c.await(c.begin(0, true, message)) }
func (c *odlChannel) receive(message []byte) error { return c.await(c.begin(0, false, message)) }
func (c *odlChannel) write(from []byte) error      { return c.await(c.post(0, fabric.Write, from, 0)) }

func (c *odlChannel) read(into []byte, offset int) error {
	return c.await(c.post(0, fabric.Read, into, offset))
}

func (c *odlChannel) close() { fabric.Shutdown() }

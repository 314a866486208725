package main

import (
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

// odlChannel has one operation outstanding at a time.
type odlChannel struct {
	endpoint *fabric.Endpoint
	peer     *fabric.Peer
	sleeps   bool
	// long lists the region of the long buffer.
	long []*fabric.Region
	// pieces is the operation's buffer, and completion its outcome once isDone.
	pieces     [1][]byte
	completion fabric.Completion
	isDone     atomic.Bool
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
		c.completion = *completion
		c.isDone.Store(true)
	}
}

func (c *odlChannel) await() error {
	for !c.isDone.Swap(false) {
		if !c.endpoint.Progress() && c.sleeps {
			c.sleep()
		}
	}
	if c.completion.Status != fabric.OK {
		return fmt.Errorf("an operation failed: %w", c.completion.Status)
	}
	return nil
}

func (c *odlChannel) sleep() {
	endpoint := any(c.endpoint).(sleeper)
	eventfd, ok := endpoint.BeginSleep()
	if !ok {
		return
	}
	if !c.isDone.Load() {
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

func (c *odlChannel) post(verb fabric.Verb, buffer []byte, address int) error {
	c.pieces[0] = buffer
	op := fabric.Op{Verb: verb, Peer: c.peer, Buffer: c.pieces[:], Regions: c.regionsOf(buffer), Key: longKey, Address: uint64(address)}
	if err := c.endpoint.Post(&op); err != nil {
		return err
	}
	return c.await()
}

func (c *odlChannel) send(message []byte) error          { return c.post(fabric.Send, message, 0) }
func (c *odlChannel) write(from []byte) error            { return c.post(fabric.Write, from, 0) }
func (c *odlChannel) read(into []byte, offset int) error { return c.post(fabric.Read, into, offset) }

// receive makes the first sender the peer.
func (c *odlChannel) receive(message []byte) error {
	c.pieces[0] = message
	err := c.endpoint.Receive(&fabric.Receive{Peer: c.peer, Buffer: c.pieces[:], Regions: c.regionsOf(message)})
	if err == nil {
		err = c.await()
		c.peer = c.completion.Peer
	}
	return err
}

func (c *odlChannel) close() { fabric.Shutdown() }

package stream

import (
	"sync"
	"time"

	"go.uber.org/zap"

	"odl/fabric"
)

// How long closing waits for a peer to come, and for peers to take what was sent.
const (
	lonelyTime = 2 * time.Second
	lingerTime = 30 * time.Second
)

// handles is the set of open devices.
var handles sync.Map

// linger waits for what was sent to arrive. Closing the endpoint would drop the bodies that no
// receive has taken yet, and we would not take those of a peer that is closing too.
func (d *device) linger() {
	_ = d.wait(&d.general, lonelyTime, func() bool { return d.undelivered == 0 || len(d.present) > 0 })
	_ = d.wait(&d.general, lingerTime, func() bool { return d.undelivered == 0 || len(d.present) == 0 })
	if d.undelivered > 0 {
		fabric.Log().Warn("closing with messages that no peer has taken", zap.Int("messages", d.undelivered))
	}
}

// Linger gives the messages of handles left open time to arrive. It is for the end of the process.
func Linger() {
	for handle := range handles.Range {
		d := handle.(*device)
		// A signal handler that calls exit may have interrupted the holder of the lock.
		for start := time.Now(); !d.mu.TryLock(); time.Sleep(time.Millisecond) {
			if time.Since(start) > time.Second {
				return
			}
		}
		d.mailbox.attended.Store(true)
		d.linger()
		d.unlock()
	}
}

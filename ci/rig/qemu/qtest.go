package qemu

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

// qtest writes words to the guest's address space, which is all that an MSI-X message is.
//
// A caller never waits for QEMU, whose processor may itself be waiting for the caller's answer to a
// register access. A message that is already queued is not queued again, as in an interrupt controller.
type qtest struct {
	mu     sync.Mutex
	queued []message
	// reading is the address that read waits for, or 0.
	reading uint64
	wake    chan struct{}
	// values has the answer to a read, and is closed when QEMU has gone.
	values chan uint64
}

type message struct {
	address uint64
	data    uint32
}

func newQtest() *qtest {
	return &qtest{wake: make(chan struct{}, 1), values: make(chan uint64, 1)}
}

func (q *qtest) post(m message) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !slices.Contains(q.queued, m) {
		q.queued = append(q.queued, m)
	}
	q.wakeSender()
}

// read alone waits for QEMU, so no device may call it. There may be one call at a time.
func (q *qtest) read(address uint64) (uint64, error) {
	q.mu.Lock()
	q.reading = address
	q.mu.Unlock()
	q.wakeSender()
	value, ok := <-q.values
	if !ok {
		return 0, errors.New("QEMU has ended")
	}
	return value, nil
}

func (q *qtest) wakeSender() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *qtest) takeCommands() (commands []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, m := range q.queued {
		commands = fmt.Appendf(commands, "writel %#x %#x\n", m.address, m.data)
	}
	if q.reading != 0 {
		commands = fmt.Appendf(commands, "readq %#x\n", q.reading)
	}
	q.queued, q.reading = q.queued[:0], 0
	return commands
}

// serve sends the messages, and discards QEMU's answers to them, until QEMU goes away.
func (q *qtest) serve(conn io.ReadWriter) {
	gone := make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			var value uint64
			if _, err := fmt.Sscanf(lines.Text(), "OK 0x%x", &value); err == nil {
				q.values <- value
			}
		}
		close(q.values)
		close(gone)
	}()
	for {
		select {
		case <-q.wake:
			// A failed write means that QEMU has ended, which the reader sees too.
			_, _ = conn.Write(q.takeCommands())
		case <-gone:
			return
		}
	}
}

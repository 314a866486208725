// End is one of the two processes that cablecost measures. It reads workloads, and writes their results.
// With the tag "release" it builds in the tree of release 420f967 too.
//
//	end a|b TRANSPORT ADDRESS_FILE
package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"odl/ci/cablecost/job"
)

// copiedBytes is added to by every routine that copies, as build.sh arranges.
var copiedBytes atomic.Uint64

// channel carries messages whose length the receiver knows.
type channel interface {
	send(message []byte) error
	receive(message []byte) error
	// begin and finish pass a stream's message, in the direction of the end. Each slot has one at a time.
	begin(slot int, isSender bool, message []byte) error
	finish(slot int, isSender bool, message []byte) error
	close()
}

type end struct {
	channel
	isSender bool
	// noise is what is sent. long is a copy of it at host a, and the destination at host b.
	noise []byte
	long  memory
	short [job.Short]byte
}

func open(isSender bool, transport, addressFile string) (e *end, err error) {
	e = &end{isSender: isSender, noise: make([]byte, 2*job.Long)}
	for at := 0; at < len(e.noise); at += 8 {
		binary.LittleEndian.PutUint64(e.noise[at:], uint64(at+1)*0x9e3779b97f4a7c15)
	}
	content := e.noise
	if !isSender {
		content = make([]byte, job.Window*job.Long)
	}
	newMemory := newHostMemory
	if transport == job.GPU {
		newMemory = newGPUMemory
	}
	if e.long, err = newMemory(content); err != nil {
		return nil, err
	}
	if transport == job.TCP {
		e.channel, err = openTCP(isSender)
	} else {
		e.channel, err = openODL(isSender, transport == job.Sleeping, addressFile, e.long)
	}
	return e, err
}

func (e *end) serve() error {
	workloads, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	// The first result says that we are ready.
	pages, err := e.long.pages()
	for r := (job.Result{Pages: pages}); err == nil; {
		var w job.Workload
		if err = results.Encode(r); err == nil {
			err = workloads.Decode(&w)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			r, err = e.run(w)
		}
	}
	return err
}

// offsetOf gives each message a new place in the noise, so that stale or misplaced bytes show.
func offsetOf(w job.Workload, i int) int {
	if w.IsAligned {
		return (i + 1) * pageSize % job.Long
	}
	return (i + 1) * job.Short
}

func (e *end) run(w job.Workload) (r job.Result, err error) {
	start, copied := time.Now(), copiedBytes.Load()
	for i := 0; i < w.Count && err == nil; i++ {
		offset := offsetOf(w, i)
		switch w.Name {
		case job.Stream:
			err = e.stream(w, i)
		case job.RoundTrip:
			err = e.roundTrip(e.noise[offset:])
		case job.IdlePoll:
			if e.isSender {
				e.channel.(*odlChannel).endpoint.Progress()
			}
		default:
			err = e.moveLong(w.Name, offset)
		}
	}
	return job.Result{Elapsed: time.Since(start), CopiedBytes: copiedBytes.Load() - copied}, err
}

func (e *end) roundTrip(noise []byte) error {
	if err := e.pass(e.isSender, noise[:job.Short]); err != nil {
		return err
	}
	return e.pass(!e.isSender, noise[1:][:job.Short])
}

// pass sends a short message, or receives it and checks it.
func (e *end) pass(isSending bool, message []byte) error {
	if isSending {
		return e.send(message)
	}
	if err := e.receive(e.short[:]); err != nil || e.short == [job.Short]byte(message) {
		return err
	}
	return errors.New("a short message arrived changed")
}

// stream fills the window, and then finishes message i. Host b checks every byte.
func (e *end) stream(w job.Workload, i int) error {
	placeOf := func(i int) int {
		if e.isSender {
			return offsetOf(w, i)
		}
		return i % job.Window * job.Long
	}
	for ahead := range job.Window {
		if next := i + ahead; next < w.Count && (i == 0 || ahead == job.Window-1) {
			if err := e.begin(next%job.Window, e.isSender, e.long.bytes()[placeOf(next):][:job.Long]); err != nil {
				return err
			}
		}
	}
	if err := e.finish(i%job.Window, e.isSender, e.long.bytes()[placeOf(i):][:job.Long]); err != nil || e.isSender {
		return err
	}
	return e.long.check(placeOf(i), e.noise[offsetOf(w, i):][:job.Long])
}

// moveLong writes or reads a long piece of the noise into host b, which checks every byte. Short messages
// tell the passive end when it is over.
func (e *end) moveLong(how string, offset int) (err error) {
	piece, note := e.long.bytes()[:job.Long], e.noise[:job.Short]
	if e.isSender {
		piece = e.long.bytes()[offset:][:job.Long]
	}
	switch {
	case how == job.Write && e.isSender:
		err = errors.Join(e.channel.(*odlChannel).write(piece), e.pass(true, note))
	case how == job.Write:
		err = e.pass(false, note)
	case !e.isSender:
		err = e.channel.(*odlChannel).read(piece, offset)
	}
	if err == nil && !e.isSender {
		err = e.long.check(0, e.noise[offset:][:job.Long])
	}
	if err == nil {
		err = e.pass(!e.isSender, note)
	}
	return err
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: end a|b TRANSPORT ADDRESS_FILE")
	}
	e, err := open(args[0] == "a", args[1], args[2])
	if err != nil {
		return err
	}
	defer e.close()
	return e.serve()
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "cablecost's end:", err)
		os.Exit(1)
	}
}

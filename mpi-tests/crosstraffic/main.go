// Command crosstraffic measures the 99th percentile of an 8-byte round trip between two pretend
// hosts, with or without another connection's bulk traffic on the same software cable.
//
// Each of its two processes polls both connections from one thread. Bulk traffic from further
// processes would need cores of its own, or the figure would be the scheduler's and not the
// cable's. The bulk flows one way, so it adds one queue to the round trip.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

var (
	bulk  = flag.Bool("bulk", false, "stream 1 MiB messages over a second connection")
	trips = flag.Int("trips", 5000, "how many round trips to time")
	echo  = flag.Bool("echo", false, "be the second process, with addresses on standard input and output")
)

func main() {
	flag.Parse()
	run := measure
	if *echo {
		run = answer
	}
	err := quietMonitor()
	if err == nil {
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "crosstraffic:", err)
		os.Exit(1)
	}
}

// quietMonitor starts the program again with the timer slack that shim/core.c gives Go's threads in an
// MPI rank. Without it, the runtime's monitor would make the idle figure too easy to stay close to.
func quietMonitor() error {
	runtime.LockOSThread()
	before, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0)
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(4*time.Millisecond), 0, 0, 0)
	if after, _ := unix.PrctlRetInt(unix.PR_GET_TIMERSLACK, 0, 0, 0, 0); after == before {
		return nil
	}
	return unix.Exec("/proc/self/exe", os.Args, os.Environ())
}

// takeCore binds the calling goroutine to the nth core that the process may use, if there is one.
func takeCore(n int) error {
	runtime.LockOSThread()
	var allowed, own unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil || allowed.Count() <= n {
		return err
	}
	for core := 0; own.Count() == 0; core++ {
		if allowed.IsSet(core) {
			if n == 0 {
				own.Set(core)
			}
			n--
		}
	}
	return unix.SchedSetaffinity(0, &own)
}

// measure is the first process. It receives the bulk, so that the rate is counted at the receiver.
func measure() error {
	if *trips < 1 {
		return errors.New("-trips must be at least 1")
	}
	second := exec.Command("/proc/self/exe", "-echo", fmt.Sprint("-bulk=", *bulk))
	second.Stderr = os.Stderr
	to, err := second.StdinPipe()
	if err != nil {
		return err
	}
	from, err := second.StdoutPipe()
	if err != nil {
		return err
	}
	if err := second.Start(); err != nil {
		return err
	}
	h, err := join(0, from, to)
	if err != nil {
		return err
	}

	warmUp := *trips/10 + 1
	times := make([]time.Duration, warmUp+*trips)
	var start time.Time
	var bulkBefore int64
	for i := range times {
		if i == warmUp {
			start, bulkBefore = time.Now(), h.large.completed.Load()
		}
		sent := time.Now()
		h.small.receive()
		h.small.send()
		if err := h.await(int64(i)+1, h.large.receive); err != nil {
			return err
		}
		times[i] = time.Since(sent)
	}
	gbps := float64(h.large.completed.Load()-bulkBefore) * largeSize * 8 / time.Since(start).Seconds() / 1e9
	times = times[warmUp:]
	slices.Sort(times)
	fmt.Printf("%d %.2f us at the 99th percentile\n", smallSize, micros(times[len(times)*99/100]))
	fmt.Printf("note: median %.2f us, bulk %.2f Gb/s\n", micros(times[len(times)/2]), gbps)

	h.close()
	return second.Wait()
}

func micros(d time.Duration) float64 { return d.Seconds() * 1e6 }

// answer is the second process. It runs until the first closes its endpoints.
func answer() error {
	h, err := join(1, os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	defer h.close()
	for n := int64(1); ; n++ {
		h.small.receive()
		if err := h.await(n, h.large.send); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		h.small.send()
	}
}

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"odl/ci/cablecost/job"
	"odl/internal/device"
)

// costs are for the whole guest, which holds both hosts.
type costs struct {
	copiedBytes                               uint64
	registerWrites, registerReads, interrupts uint64
	workerRuns, wakeUps, systemCalls          uint64
	// These count what the controllers read from the source's own pages, and wrote to the destination's.
	directReads, directWrites uint64
}

// count runs a workload between two readings of every counter. The dearer readings are outermost.
func count(t *tracer, p *pair, w job.Workload) (c costs, err error) {
	before, beforeErr := readSlowCounters()
	wakeUps, calls := t.wakeUps.read(), t.systemCalls.read()
	r, err := p.run(w)
	c.wakeUps, c.systemCalls = t.wakeUps.read()-wakeUps, t.systemCalls.read()-calls
	after, afterErr := readSlowCounters()
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return c, err
	}

	gain := func(name string) uint64 { return after[name] - before[name] }
	c.registerWrites, c.registerReads = gain("rig/register_writes"), gain("rig/register_reads")
	c.interrupts, c.workerRuns = gain("rig/interrupts"), gain("worker_runs")
	c.directReads, c.directWrites = gain("rig/watched_read_bytes"), gain("rig/watched_write_bytes")
	c.copiedBytes = r.CopiedBytes + gain("tx_copied_bytes") + gain("rx_copied_bytes")
	switch usesODL := p.transport != job.TCP; {
	case usesODL && gain("rx_bytes") < w.DeliveredBytes():
		err = errors.New("the bytes did not cross the module")
	case usesODL && w.Name == job.RoundTrip && r.CopiedBytes == 0:
		err = errors.New("this program was built without build.sh, and counts no copy")
	}
	return c, err
}

// watchPages has the emulator count its DMA in the ends' long buffers. The first end is host b's.
func watchPages(p *pair) error {
	for i, host := range []string{"b", "a"} {
		pages := strings.Trim(fmt.Sprint(p.ends[i].pages), "[]")
		if text, err := exec.Command("bash", "-c", `source ci/vm/rig.sh && rig watch "$0" "$1"`, host, pages).CombinedOutput(); err != nil {
			return fmt.Errorf("watching host %s's pages: %s: %w", host, text, err)
		}
	}
	return nil
}

// readModuleCounters sums them over both devices.
func readModuleCounters() (map[string]uint64, error) {
	devices, err := device.List(os.DirFS("/"))
	sums := map[string]uint64{}
	for _, d := range devices {
		for name, value := range d.Statistics {
			sums[name] += value
		}
	}
	return sums, err
}

// readSlowCounters adds the emulator's, as rig/NAME, summed over both controllers.
func readSlowCounters() (map[string]uint64, error) {
	text, err := exec.Command("bash", "-c", "source ci/vm/rig.sh && rig counters a && rig counters b").Output()
	if err != nil {
		return nil, fmt.Errorf("reading the emulator's counters: %w", err)
	}
	sums, err := readModuleCounters()
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		var name string
		var value uint64
		if _, err := fmt.Sscan(line, &name, &value); err == nil {
			sums["rig/"+name] += value
		}
	}
	return sums, nil
}

type tracer struct{ wakeUps, systemCalls tracepoint }

func newTracer() (*tracer, error) {
	wakeUps, wakeErr := openTracepoint("sched/sched_wakeup")
	calls, callErr := openTracepoint("raw_syscalls/sys_enter")
	return &tracer{wakeUps, calls}, errors.Join(wakeErr, callErr)
}

// tracepoint holds a counting perf event for each processor.
type tracepoint []int

func openTracepoint(name string) (t tracepoint, err error) {
	text, err := os.ReadFile("/sys/kernel/debug/tracing/events/" + name + "/id")
	if err != nil {
		return nil, err
	}
	attr := unix.PerfEventAttr{Type: unix.PERF_TYPE_TRACEPOINT, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{}))}
	if attr.Config, err = strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err != nil {
		return nil, err
	}
	for cpu := range runtime.NumCPU() {
		fd, err := unix.PerfEventOpen(&attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if err != nil {
			return nil, fmt.Errorf("counting %s: %w", name, err)
		}
		t = append(t, fd)
	}
	return t, nil
}

func (t tracepoint) read() (sum uint64) {
	for _, fd := range t {
		var value [8]byte
		_, _ = unix.Read(fd, value[:]) // an open counter can always be read
		sum += binary.NativeEndian.Uint64(value[:])
	}
	return sum
}

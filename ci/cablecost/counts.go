package main

// The two tables that are counted on the stock driver.

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"odl/ci/cablecost/job"
)

func eachByte(total uint64, w job.Workload) string {
	return fmt.Sprintf("%.3f", float64(total)/float64(w.DeliveredBytes()))
}

// printCopies shows each way of moving a long buffer, for a message, a write and a read.
func printCopies(table *tabwriter.Writer, devices []string) error {
	tracer, err := newTracer()
	if err != nil {
		return err
	}
	fmt.Fprintln(table, "Copies on the stock driver and an emulated controller, for each byte delivered")
	fmt.Fprintln(table, "way\tfor each\tcopies\tread by DMA from the source\twritten by DMA to the destination")
	for _, way := range []struct {
		name string
		setup
		isAligned bool
	}{
		{"in frames", setup{transport: job.Polling, zeroCopy: "off"}, false},
		{"placed", setup{transport: job.Polling, zeroCopy: "place"}, false},
		{"direct send", setup{transport: job.Polling}, false},
		{"direct receive", setup{transport: job.Polling}, true},
		{"dma-buf", setup{transport: job.GPU}, true},
	} {
		var workloads []job.Workload
		for _, name := range []string{job.Stream, job.Write, job.Read} {
			workloads = append(workloads, job.Workload{Name: name, Count: 8, IsAligned: way.isAligned})
		}
		err := measure(way.setup, devices, workloads, func(p *pair, w job.Workload) error {
			if err := watchPages(p); err != nil {
				return err
			}
			c, err := count(tracer, p, w)
			fmt.Fprintln(table, strings.Join([]string{
				way.name, w.Name, eachByte(c.copiedBytes, w), eachByte(c.directReads, w), eachByte(c.directWrites, w),
			}, "\t"))
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// countsRow has a dash for what is not counted: TCP's copies are all in the kernel, and its workers are not ours.
func countsRow(transport string, w job.Workload, c costs) string {
	each := func(total uint64) string { return fmt.Sprintf("%.2f", float64(total)/float64(w.Count)) }
	copies, workerRuns := "-", "-"
	if transport != job.TCP {
		workerRuns = each(c.workerRuns)
		if w.DeliveredBytes() > 0 {
			copies = eachByte(c.copiedBytes, w)
		}
	}
	return strings.Join([]string{w.Name, transport, copies, each(c.registerWrites), each(c.registerReads),
		each(c.interrupts), workerRuns, each(c.wakeUps), each(c.systemCalls)}, "\t")
}

func printCounts(table *tabwriter.Writer, devices []string) error {
	tracer, err := newTracer()
	if err != nil {
		return err
	}
	rows := map[string][]string{}
	for _, transport := range []string{job.Polling, job.Sleeping, job.TCP} {
		workloads := []job.Workload{{Name: job.Stream, Count: 32}, {Name: job.RoundTrip, Count: 2000}}
		if transport == job.Polling {
			workloads = append(workloads, job.Workload{Name: job.IdlePoll, Count: 2000})
		}
		err := measure(setup{transport: transport}, devices, workloads, func(p *pair, w job.Workload) error {
			c, err := count(tracer, p, w)
			rows[w.Name] = append(rows[w.Name], countsRow(transport, w, c))
			return err
		})
		if err != nil {
			return err
		}
	}
	fmt.Fprintln(table, "Counts on the stock driver and an emulated controller, for both hosts together")
	fmt.Fprintln(table, "for each\tover\tcopies of a byte\tregister writes\tregister reads\tinterrupts\tworker runs\twake-ups\tsystem calls")
	for _, row := range slices.Concat(rows[job.Stream], rows[job.RoundTrip], rows[job.IdlePoll]) {
		fmt.Fprintln(table, row)
	}
	return nil
}

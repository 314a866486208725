package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"text/tabwriter"
	"time"

	"odl/ci/cablecost/job"
)

// A shared host changes its pace often, so each round times several short batches.
const rounds, batches = 9, 5

type speedRow struct {
	name string
	setup
	isAligned bool
	// counter is the module's count of the bytes that take the row's way.
	counter string
	// Each batch's time for one message, and for one round trip.
	streams, trips []time.Duration
}

// tripBatch lasts about a tenth of a second, so that waking from the pause before it counts for little.
func (r *speedRow) tripBatch() job.Workload {
	if r.transport == job.Polling {
		return job.Workload{Name: job.RoundTrip, Count: 3000}
	}
	return job.Workload{Name: job.RoundTrip, Count: 200}
}

func (r *speedRow) runRound(devices []string) error {
	timed, stream := r.setup, job.Workload{Name: job.Stream, Count: 32, IsAligned: r.isAligned}
	timed.isTimed = true
	return measure(timed, devices, []job.Workload{stream, r.tripBatch()}, func(p *pair, w job.Workload) error {
		if w.Name != job.Stream {
			return timeBatches(p, w, &r.trips)
		}
		before, beforeErr := readModuleCounters()
		err := timeBatches(p, w, &r.streams)
		after, afterErr := readModuleCounters()
		if err := errors.Join(beforeErr, err, afterErr); err != nil {
			return err
		}
		if counted, sent := after[r.counter]-before[r.counter], batches*w.DeliveredBytes(); r.counter != "" && counted < sent*98/100 {
			return fmt.Errorf("%s shows only %d of %d bytes", r.counter, counted, sent)
		}
		return nil
	})
}

func timeBatches(p *pair, w job.Workload, times *[]time.Duration) error {
	for range batches {
		r, err := p.run(w)
		if err != nil {
			return err
		}
		*times = append(*times, r.Elapsed/time.Duration(w.Count))
	}
	return nil
}

func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// loadModule has the scenario replace the module with the release's, or with this tree's.
func loadModule(isRelease bool) error {
	load := exec.Command("bash", "-c", `source ci/vm/lib.sh && source ci/cablecost/module.sh "$0"`, fmt.Sprint(isRelease))
	load.Stdout, load.Stderr = os.Stderr, os.Stderr
	return load.Run()
}

func printSpeed(table *tabwriter.Writer, devices []string) error {
	tcp := &speedRow{name: "TCP", setup: setup{transport: job.TCP}}
	release := &speedRow{name: "release 420f967, polling", setup: setup{transport: job.Polling, isRelease: true}, counter: "rx_bytes"}
	rows := []*speedRow{
		{name: "direct receive, polling", setup: setup{transport: job.Polling}, isAligned: true, counter: "rx_direct_bytes"},
		{name: "direct send, polling", setup: setup{transport: job.Polling}, counter: "tx_direct_bytes"},
		{name: "placed, polling", setup: setup{transport: job.Polling, zeroCopy: "place"}, counter: "rx_placed_bytes"},
		{name: "in frames, polling", setup: setup{transport: job.Polling, zeroCopy: "off"}, counter: "rx_bytes"},
		{name: "direct send, sleeping", setup: setup{transport: job.Sleeping}, counter: "tx_direct_bytes"},
		tcp, release,
	}
	for range rounds {
		for i, row := range rows {
			if i == 0 || row.isRelease {
				if err := loadModule(row.isRelease); err != nil {
					return fmt.Errorf("loading the module for %q: %w", row.name, err)
				}
			}
			if err := row.runRound(devices); err != nil {
				return fmt.Errorf("%s: %w", row.name, err)
			}
		}
	}
	fmt.Fprintf(table, "Speed on tbsim in an emulated guest, not Thunderbolt's: medians of %d interleaved rounds of %d batches\n", rounds, batches)
	fmt.Fprintln(table, "over\t1 MiB stream, MB/s\tto TCP's\tto the release's\t8-byte round trip, us\tto TCP's\tto the release's")
	for _, row := range rows {
		stream, trip := median(row.streams), median(row.trips)
		fmt.Fprintf(table, "%s\t%.0f\t%.2fx\t%.2fx\t%.0f\t%.2fx\t%.2fx\n", row.name,
			job.Long/1e6/stream, median(tcp.streams)/stream, median(release.streams)/stream,
			trip*1e6, trip/median(tcp.trips), trip/median(release.trips))
	}
	return nil
}

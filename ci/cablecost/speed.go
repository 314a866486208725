package main

import (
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
	streams := job.Workload{Name: job.Stream, Count: 32}
	tcp := &speedRow{name: "TCP", setup: setup{transport: job.TCP}}
	release := &speedRow{name: "release 420f967, polling", setup: setup{transport: job.Polling, isRelease: true}}
	rows := []*speedRow{
		{name: "direct receive, polling", setup: setup{transport: job.Polling}, isAligned: true},
		{name: "direct send, polling", setup: setup{transport: job.Polling}},
		{name: "placed, polling", setup: setup{transport: job.Polling, zeroCopy: "place"}},
		{name: "in frames, polling", setup: setup{transport: job.Polling, zeroCopy: "off"}},
		{name: "direct send, sleeping", setup: setup{transport: job.Sleeping}},
		tcp, release,
	}
	for range rounds {
		for i, row := range rows {
			if i == 0 || row.isRelease {
				if err := loadModule(row.isRelease); err != nil {
					return fmt.Errorf("loading the module for %q: %w", row.name, err)
				}
			}
			streams.IsAligned, row.isTimed = row.isAligned, true
			err := measure(row.setup, devices, []job.Workload{streams, row.tripBatch()}, func(p *pair, w job.Workload) error {
				times := &row.trips
				if w.Name == job.Stream {
					times = &row.streams
				}
				for range batches {
					r, err := p.run(w)
					if err != nil {
						return err
					}
					*times = append(*times, r.Elapsed/time.Duration(w.Count))
				}
				return nil
			})
			if err != nil {
				return err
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

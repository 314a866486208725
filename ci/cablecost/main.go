// Cablecost measures what the module's path costs, between two pretend hosts of one guest that are
// joined by odl and by thunderbolt-net. docs/internals/cable-cost.md has the method.
//
//	cablecost counts DEVICE_A DEVICE_B   copies, register accesses, interrupts, wake-ups and system calls
//	cablecost speed DEVICE_A DEVICE_B    bandwidth and latency, as ratios to TCP's and the last release's
package main

import (
	"errors"
	"fmt"
	"os"
	"text/tabwriter"

	"odl/ci/cablecost/job"
)

// Each workload is first run at a quarter of its length, to connect and to fill the pools.
const warmUpShare = 4

// measure starts a pair of ends, and calls each for every workload once it is warm.
func measure(s setup, devices []string, workloads []job.Workload, each func(*pair, job.Workload) error) error {
	p, err := startPair(s, devices)
	if err != nil {
		return err
	}
	// Host b learns its peer from a first message.
	if _, err = p.run(job.Workload{Name: job.RoundTrip, Count: 1}); err != nil {
		p.kill()
		return fmt.Errorf("%s, connecting: %w", s.transport, err)
	}
	for _, w := range workloads {
		warmUp := w
		warmUp.Count /= warmUpShare
		if _, err = p.run(warmUp); err == nil {
			err = each(p, w)
		}
		if err != nil {
			p.kill()
			return fmt.Errorf("%s, %s: %w", s.transport, w.Name, err)
		}
	}
	return p.stop()
}

func run(args []string) error {
	reports := map[string][]func(*tabwriter.Writer, []string) error{"counts": {printCopies, printCounts}, "speed": {printSpeed}}
	if len(args) != 3 || reports[args[0]] == nil {
		return errors.New("usage: cablecost counts|speed DEVICE_A DEVICE_B")
	}
	for _, report := range reports[args[0]] {
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		if err := errors.Join(report(table, args[1:]), table.Flush()); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "cablecost:", err)
		os.Exit(1)
	}
}

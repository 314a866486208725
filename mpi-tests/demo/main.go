// Command demo runs a data-checked MPI sweep between two pretend hosts and shows odl's counters.
// `make demo` builds what it needs and runs it from the top of the source tree.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"

	"odl/internal/statsdir"
	"odl/mpi-tests/mpijob"
)

func main() {
	mpirun := flag.String("mpirun", "mpirun", "the launcher of the MPI that mpicheck was built with")
	flag.Parse()
	if err := demonstrate(context.Background(), *mpirun); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demonstrate(ctx context.Context, mpirun string) error {
	launcher, err := mpijob.NewLauncher(ctx, mpirun)
	if err != nil {
		return err
	}
	stats, err := os.MkdirTemp("", "odl-demo")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stats) }()

	fmt.Printf("\nTwo ranks of %s, on two pretend hosts joined by odl's software cable.\n", launcher.Version)
	fmt.Print("The cable is simulated, so these are this machine's figures and not Thunderbolt's.\n\n")
	job := launcher.Command(mpijob.Job{
		Ranks: mpijob.Ranks(2, 2, "build/test/mpi/own/mpicheck", "-m", "4M", "-n", "2000", "sweep"),
	})
	run := exec.CommandContext(ctx, "build/bin/odl", append([]string{"run", "--"}, job...)...)
	run.Env = append(os.Environ(), "ODL_STATS="+stats)
	run.Stdout, run.Stderr = os.Stdout, os.Stderr
	if err := run.Run(); err != nil {
		return fmt.Errorf("%s: %w", run, err)
	}
	return showCounters(stats)
}

func showCounters(stats string) error {
	totals, err := statsdir.Read(stats)
	if err != nil {
		return err
	}
	if len(totals.Links) == 0 {
		return errors.New("the job ran, but none of its traffic went through odl")
	}
	fmt.Printf("\nodl's counters, summed over %d processes:\n", totals.Processes)
	fmt.Printf("%10s %14s %16s %12s\n", "link", "bytes sent", "bytes received", "retransmits")
	for _, name := range slices.Sorted(maps.Keys(totals.Links)) {
		link := totals.Links[name]
		fmt.Printf("%10s %14d %16d %12d\n", name, link.TxBytes, link.RxBytes, link.Retransmits)
	}
	return nil
}

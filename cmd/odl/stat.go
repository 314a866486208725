package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"odl/internal/linktest"
	"odl/internal/traffic"
)

const clearScreen = "\033[H\033[2J"

type statOptions struct {
	json, watch       bool
	interval, address string
}

func newStatCommand() *cobra.Command {
	var o statOptions
	cmd := &cobra.Command{
		Use:   "stat",
		Short: "Show throughput, retransmissions and drops",
		Long: `Show throughput, retransmissions and drops.

There is a row for each cable, from the kernel module, and a row for each link
of each of this user's running processes.`,
		Example: `  odl stat --watch
  odl stat --prometheus 9477`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	addJSONFlag(cmd, &o.json)
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "keep printing, with rates")
	cmd.Flags().StringVarP(&o.interval, "interval", "n", "1", "`seconds` between samples; implies --watch")
	cmd.Flags().StringVar(&o.address, "prometheus", "", "serve /metrics at `[HOST:]PORT`, on loopback if there is no HOST")
	return cmd
}

func (o statOptions) run(cmd *cobra.Command) error {
	o.watch = o.watch || cmd.Flags().Changed("interval")
	if cmd.Flags().Changed("prometheus") {
		if o.watch || o.json {
			return usageError(cmd, errors.New("--prometheus goes with neither --watch nor --json"))
		}
		return serveMetrics(cmd, o.address)
	}
	interval, err := linktest.ParseDuration(o.interval)
	if err != nil {
		return usageError(cmd, fmt.Errorf("--interval: %w", err))
	}
	earlier, err := traffic.Take(systemRoot)
	if err != nil {
		return err
	}
	if !o.watch {
		return o.print(cmd, earlier)
	}
	for ctx, ticks := untilInterrupted(cmd), time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		sample, err := traffic.Take(systemRoot)
		if err != nil {
			return err
		}
		sample.Since(earlier)
		if err := o.print(cmd, sample); err != nil {
			return err
		}
		earlier = sample
	}
}

func (o statOptions) print(cmd *cobra.Command, sample traffic.Sample) error {
	if o.json {
		return printJSON(cmd, sample)
	}
	if o.watch {
		separator := "\n"
		if term.IsTerminal(int(os.Stdout.Fd())) {
			separator = clearScreen
		}
		fmt.Fprintln(cmd.OutOrStdout(), separator+sample.Time.Format(time.DateTime))
	}
	return sample.Print(cmd.OutOrStdout())
}

func serveMetrics(cmd *cobra.Command, text string) error {
	address, err := traffic.ListenAddress(text)
	if err != nil {
		return usageError(cmd, fmt.Errorf("--prometheus: %w", err))
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: traffic.Handler(systemRoot), ReadHeaderTimeout: 10 * time.Second}
	ctx, failed := untilInterrupted(cmd), make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	cmd.PrintErrf("Serving http://%s/metrics\n", listener.Addr())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Close()
	}
}

package main

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"odl"
	"odl/fabric"
	"odl/internal/bridge"
)

type bridgeOptions struct {
	bind, limit    string
	port           uint16
	maxGB          float64
	noTCP, verbose bool
}

func newBridgeCommand() *cobra.Command {
	var o bridgeOptions
	cmd := &cobra.Command{
		Use:   "bridge",
		Short: "Keep other hosts' tensors in this host's memory",
		Long: `Keep other hosts' tensors in this host's memory, until interrupted.

It serves every host that the cables lead to, and OdinLink's clients over TCP.
It asks for no password, so TCP is on the loopback address unless --bind says
otherwise. The client is the Python module odl_tb5.bridge.`,
		Example: `  odl bridge --limit 16G`,
		Args:    noArguments,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runBridge(cmd, &o) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.limit, "limit", "", "the most memory for values, such as 512M or 16G (default half of this host's, up to 64G)")
	flags.Float64Var(&o.maxGB, "max-gb", 0, "--limit in GiB, as OdinLink spells it")
	flags.Uint16Var(&o.port, "port", bridge.DefaultPort, "the port's number, for both odl and TCP; 0 takes a free one")
	flags.StringVar(&o.bind, "bind", "127.0.0.1", "the IP address for TCP")
	flags.BoolVar(&o.noTCP, "no-tcp", false, "serve only over odl")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "print each request")
	return cmd
}

func (o *bridgeOptions) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch {
	case given("limit") && given("max-gb"):
		return errors.New("give --limit or --max-gb, not both")
	case given("bind") && o.noTCP:
		return errors.New("--bind is for TCP, which --no-tcp turns off")
	case strings.TrimSpace(o.bind) == "":
		return errors.New("--bind is empty: give 0.0.0.0 for every address")
	}
	return nil
}

func (o *bridgeOptions) memoryLimit(cmd *cobra.Command) (int64, error) {
	switch {
	case cmd.Flags().Changed("limit"):
		limit, err := units.RAMInBytes(strings.TrimSpace(o.limit))
		if err != nil || limit < 1 || limit > bridge.MaxLimit {
			return 0, fmt.Errorf("--limit takes a size from 1 to 1P, such as 16G, not %q", o.limit)
		}
		return limit, nil
	case cmd.Flags().Changed("max-gb"):
		if limit := o.maxGB * units.GiB; limit >= 1 && limit <= bridge.MaxLimit {
			return int64(limit), nil
		}
		return 0, fmt.Errorf("--max-gb takes a positive number up to %d, not %v", bridge.MaxLimit/units.GiB, o.maxGB)
	}
	var host unix.Sysinfo_t
	err := unix.Sysinfo(&host)
	return min(int64(host.Totalram)*int64(host.Unit)/2, 64*units.GiB), err
}

// listen returns odl's listener, and then TCP's if there is one.
func (o *bridgeOptions) listen() ([]net.Listener, error) {
	port := strconv.Itoa(int(o.port))
	if o.noTCP {
		listener, err := odl.Listen(":" + port)
		return []net.Listener{listener}, err
	}
	tcp, err := net.Listen("tcp", net.JoinHostPort(strings.Trim(o.bind, " []"), port))
	if err != nil {
		return nil, err
	}
	listener, err := odl.Listen(":" + strconv.Itoa(tcp.Addr().(*net.TCPAddr).Port))
	if err != nil {
		_ = tcp.Close()
	}
	return []net.Listener{listener, tcp}, err
}

func runBridge(cmd *cobra.Command, o *bridgeOptions) error {
	limit, err := o.memoryLimit(cmd)
	if err = errors.Join(o.check(cmd), err); err != nil {
		return usageError(cmd, err)
	}
	serving, ctx := errgroup.WithContext(untilInterrupted(cmd))
	defer fabric.Shutdown()
	listeners, err := o.listen()
	if errors.Is(err, unix.EADDRINUSE) {
		return fmt.Errorf("%w: is another bridge running? --port chooses another number", err)
	} else if err != nil {
		return err
	}

	server := bridge.NewServer(limit)
	server.Failed = func(client net.Addr, err error) {
		cmd.PrintErrf("odl: dropping %s %v: %v\n", client.Network(), client, err)
	}
	if o.verbose {
		server.Answered = func(client net.Addr, summary string) { cmd.PrintErrf("%s %v: %s\n", client.Network(), client, summary) }
	}
	cmd.PrintErrf("Holding up to %s\n", units.BytesSize(float64(limit)))
	for _, listener := range listeners {
		cmd.PrintErrf("Listening on %s %v\n", listener.Addr().Network(), listener.Addr())
		serving.Go(func() error { return server.Serve(ctx, listener) })
	}
	return serving.Wait()
}

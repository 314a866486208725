// Command odl_tb5_daemon is the desktop service. With a subcommand it is a client of that service.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/daemon"
)

// version is set by make.
var version = "unknown"

// The exit statuses are those of the odl command.
const (
	exitFailure  = 1
	exitUsage    = 2
	exitNoDaemon = 3
)

func newRootCommand() *cobra.Command {
	options := daemon.Options{Version: version}
	root := &cobra.Command{
		Use:   "odl_tb5_daemon",
		Short: "Watch the cables, run tests and share a folder, as a service on the session bus",
		Long: `With no command, run the desktop service. It watches the cables, runs link tests,
and shares a folder with the hosts that you have paired. The commands talk to it.`,
		Version:           version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return daemon.Run(ctx, options)
		},
	}
	root.Flags().BoolP("foreground", "f", false, "accepted for OdinLink's unit; the service never forks")
	root.Flags().StringVar(&options.Root, "root", "", "read the devices under this `directory`, for tests")
	root.Flags().Lookup("root").Hidden = true
	root.AddCommand(settingsCommands()...)
	root.AddCommand(fileCommands()...)
	root.AddCommand(newStatusCommand(), newConfigCommand())
	return root
}

func main() {
	root, status := newRootCommand(), exitUsage
	root.PersistentPreRun = func(*cobra.Command, []string) { status = exitFailure }
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "odl_tb5_daemon:", err)
	if status == exitUsage {
		fmt.Fprintln(os.Stderr, "Usage:", cmd.UseLine())
	}
	if errors.Is(err, bus.ErrNoDaemon) {
		fmt.Fprintln(os.Stderr, "Run `odl_tb5_daemon` with no command: it starts the service, or says why it cannot.")
		status = exitNoDaemon
	}
	os.Exit(status)
}

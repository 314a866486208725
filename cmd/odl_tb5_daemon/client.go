package main

import (
	"fmt"
	"unicode/utf8"

	"github.com/godbus/dbus/v5"
	"github.com/spf13/cobra"

	"odl/internal/desktop/bus"
)

// newClientCommand returns a subcommand that calls the service.
func newClientCommand(use, short string, count cobra.PositionalArgs, run func(bus.Client, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: count, RunE: func(_ *cobra.Command, args []string) error {
		for _, arg := range args {
			if !utf8.ValidString(arg) {
				return fmt.Errorf("%q is not UTF-8, which D-Bus needs: such a file travels with its directory", arg)
			}
		}
		conn, err := dbus.ConnectSessionBus()
		if err != nil {
			return fmt.Errorf("connecting to the session bus: %w", err)
		}
		defer conn.Close()
		return run(bus.Client{Conn: conn}, args)
	}}
}

func getStatus(c bus.Client) (bus.Status, error) { return bus.Ask[bus.Status](c, "GetStatus") }

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"odl/internal/desktop/bus"
)

func newStatusCommand() *cobra.Command {
	return newClientCommand("status", "Show the cables, the folder and its transfers", cobra.NoArgs, printStatus)
}

func printStatus(c bus.Client, _ []string) error {
	status, err := getStatus(c)
	if err != nil {
		return err
	}
	line := func(name string, value any) {
		if value != "" {
			fmt.Printf("%-9s %v\n", name, value)
		}
	}
	if len(status.Cables) == 0 {
		line("cable", "none; `odl doctor` says why")
	}
	for _, cable := range status.Cables {
		line(fmt.Sprint("cable ", cable.Index), cable)
	}
	for _, host := range status.Farther {
		line("host", host+": through other hosts")
	}
	line("problem", status.Problem)
	line("key", status.Key)
	for _, pairing := range status.Paired {
		line("paired", pairing.Host+", "+pairing.Key)
	}
	if status.Enabled {
		line("folder", fmt.Sprintf("%s, shared, %s moved", status.Folder, bus.Size(status.Moved)))
	} else {
		line("folder", status.Folder+", not shared")
	}
	for _, transfer := range status.Transfers {
		line("transfer", transfer)
		line("  why", transfer.Waiting)
	}
	line("failure", status.Failure)
	return nil
}

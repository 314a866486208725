package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"odl/internal/device"
)

func newDevicesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "List the cables, with their peers, speed and state",
		Long:  "List the cables, with their peers, speed and state.\n\nThe exit status is 3 if none is up.",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			devices, err := device.List(systemRoot)
			switch {
			case err != nil:
				return err
			case asJSON:
				err = printJSON(cmd, devices)
			case len(devices) > 0:
				err = printDevices(cmd.OutOrStdout(), devices)
			}
			if err == nil && !slices.ContainsFunc(devices, func(d device.Device) bool { return d.State == device.Up }) {
				return &exitError{exitAbsent, errors.New("no cable is up: run `odl doctor` for the fix")}
			}
			return err
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func printDevices(to io.Writer, devices []device.Device) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEVICE\tLINK\tSTATE\tPEER\tSPEED\tRAILS\tPORTS")
	for _, d := range devices {
		state := d.State
		if d.Reason != "none" {
			state += " (" + d.Reason + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%d\n", d.Name, d.Link(), state, d.Peer(), d.Speed(), d.Rails, d.Ports)
	}
	return table.Flush()
}

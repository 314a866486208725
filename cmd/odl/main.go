// Command odl runs programs over Thunderbolt RDMA, and inspects and tests the cables.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

var systemRoot = os.DirFS("/")

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "odl",
		Short:         "RDMA over a Thunderbolt or USB4 cable",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(newRunCommand(), newEnvCommand(), newDevicesCommand(), newStatCommand(), newDoctorCommand(),
		newServerCommand(), newClientCommand(), newManCommand())
	return root
}

func main() {
	root := newRootCommand()
	root.SetArgs(arguments(os.Args))
	err := root.Execute()
	if err == nil {
		return
	}
	exit := &exitError{exitFailure, err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "odl:", err)
	}
	os.Exit(exit.code)
}

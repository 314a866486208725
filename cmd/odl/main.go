// Command odl runs programs over Thunderbolt RDMA, and inspects and tests the cables.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// version is set by make.
var version = "unknown"

var systemRoot = os.DirFS("/")

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "odl",
		Short:         "RDMA over a Thunderbolt or USB4 cable",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(newRunCommand(), newEnvCommand(), newDevicesCommand(), newStatCommand(), newDoctorCommand(),
		newSetupCommand(), newTopologyCommand(), newHostsCommand(), newServerCommand(), newClientCommand(),
		newBridgeCommand(), newManCommand())
	refuseUnknownShells(root)
	return root
}

// refuseUnknownShells keeps cobra from printing its help, with status 0, in place of a script.
func refuseUnknownShells(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError(cmd, fmt.Errorf("there is no completion for %q: choose bash, zsh, fish or powershell", args[0]))
		}
		return nil
	}
	completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
}

func main() {
	root := newRootCommand()
	root.SetArgs(arguments(os.Args))
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	// The root runs nothing, so its failure is a mistake such as an unknown subcommand.
	if _, chosen := errors.AsType[*exitError](err); !chosen && cmd == root {
		err = usageError(cmd, err)
	}
	exit := &exitError{exitFailure, err}
	errors.As(err, &exit)
	if exit.err != nil {
		fmt.Fprintln(os.Stderr, "odl:", err)
	}
	os.Exit(exit.code)
}

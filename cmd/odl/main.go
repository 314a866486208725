// Command odl runs programs over Thunderbolt RDMA, and inspects and tests the cables.
//
// Each subcommand lives in its own file and adds itself with register.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// exitError ends the command with a chosen status. With a nil err nothing more is printed.
type exitError struct {
	code int
	err  error
}

func (e *exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.code)
	}
	return e.err.Error()
}

func (e *exitError) Unwrap() error { return e.err }

var subcommands []func() *cobra.Command

// register adds a subcommand. Call it from the init function of the subcommand's file.
func register(newCommand func() *cobra.Command) {
	subcommands = append(subcommands, newCommand)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "odl",
		Short:         "RDMA over a Thunderbolt or USB4 cable",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	for _, newCommand := range subcommands {
		root.AddCommand(newCommand())
	}
	return root
}

// usageError reports a mistake on the command line of cmd.
func usageError(cmd *cobra.Command, err error) error {
	return &exitError{exitUsage, fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())}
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

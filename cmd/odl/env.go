package main

import (
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
)

func newEnvCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "env",
		Short: "Print the settings of 'odl run' for a job script",
		Long: `Print the settings of 'odl run' as commands for a POSIX shell.

Export any ODL_* variables first: Open MPI 4 forwards variables by name.`,
		Example: `  eval "$(odl env)"
  mpirun -n 2 ./solver`,
		Args: noArguments,
		RunE: printSettings,
	}
	addViaFlag(cmd)
	return cmd
}

func printSettings(cmd *cobra.Command, _ []string) error {
	plan, err := planLaunch(cmd)
	if err != nil {
		return err
	}
	for _, setting := range plan.Settings() {
		name, value, _ := strings.Cut(setting, "=")
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "export %s=%s\n", name, shellescape.Quote(value)); err != nil {
			return err
		}
	}
	return nil
}

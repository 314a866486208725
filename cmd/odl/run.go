package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/spf13/cobra"

	"odl/fabric"
	"odl/internal/launch"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [--via ofi|verbs] -- COMMAND [ARGUMENT...]",
		Short: "Run a launcher or a program so that it uses odl",
		Long: `Run a launcher or a program so that it uses odl.

It sets what Open MPI and MPICH need, for remote ranks too, and leaves them no
other transport to fall back to. COMMAND then takes the place of this process,
so it receives the signals and gives the exit status.`,
		Example: `  odl run -- mpirun -n 2 -H left,right ./solver
  ODL_LINK=sim odl run -- mpirun -n 2 ./solver
  odl run --via verbs -- ibv_devinfo`,
		DisableFlagsInUseLine: true,
		RunE:                  runThroughODL,
	}
	addViaFlag(cmd)
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func runThroughODL(cmd *cobra.Command, command []string) error {
	if len(command) == 0 {
		return usageError(cmd, errors.New("no command to run"))
	}
	plan, err := planLaunch(cmd)
	if err != nil {
		return err
	}
	if err := plan.CheckCommand(command); err != nil {
		return &exitError{exitUsage, err}
	}
	path, err := exec.LookPath(command[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return &exitError{exitNotFound, err}
	}
	if err == nil {
		err = syscall.Exec(path, command, plan.Environ())
	}
	return &exitError{exitCannotRun, fmt.Errorf("running %s: %w", command[0], err)}
}

func addViaFlag(cmd *cobra.Command) {
	cmd.Flags().String("via", string(launch.ViaOFI), "the `front` to use: ofi (libfabric) or verbs (libibverbs and UCX)")
}

// planLaunch checks the user's settings here, where one message beats one from every rank.
func planLaunch(cmd *cobra.Command) (*launch.Plan, error) {
	via, err := launch.ParseVia(cmd.Flag("via").Value.String())
	if err != nil {
		return nil, usageError(cmd, fmt.Errorf("--via: %w", err))
	}
	if err := fabric.CheckSettings(); err != nil {
		return nil, err
	}
	libDir, err := launch.LibDir()
	if err != nil {
		return nil, err
	}
	plan, err := launch.NewPlan(via, libDir, os.Environ())
	if err != nil {
		return nil, err
	}
	for _, notice := range plan.Replaced {
		cmd.PrintErrln("odl:", notice)
	}
	return plan, nil
}

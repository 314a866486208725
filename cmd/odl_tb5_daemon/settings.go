package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/config"
)

func settingsCommands() []*cobra.Command {
	pairing := newClientCommand("pair HOST KEY", "Let a host use the shared folder", cobra.MinimumNArgs(2), pair)
	pairing.Long = `Let a host read the shared folder, and add files to it. KEY is what
'odl_tb5_daemon key' prints on that host. Pair there too, with this host's key.`
	return []*cobra.Command{
		pairing,
		newClientCommand("key", "Print the key that other hosts pair with", cobra.NoArgs, printKey),
		newClientCommand("unpair HOST", "Shut a host out again", cobra.ExactArgs(1), unpair),
		newClientCommand("share [DIRECTORY]", "Switch the shared folder on, and choose it", cobra.MaximumNArgs(1), share),
		newClientCommand("unshare", "Switch the shared folder off", cobra.NoArgs, unshare),
	}
}

func printKey(c bus.Client, _ []string) error {
	status, err := getStatus(c)
	if err == nil {
		fmt.Println(status.Key)
	}
	return err
}

func pair(c bus.Client, args []string) error {
	if err := c.Call(bus.Extension+".Pair", args[0], strings.Join(args[1:], " ")).Err; err != nil {
		return err
	}
	status, err := getStatus(c)
	if err == nil {
		fmt.Printf("Paired with %s. It must pair with this host too, whose key is %s.\n", args[0], status.Key)
	}
	return err
}

func unpair(c bus.Client, args []string) error { return c.Call(bus.Extension+".Unpair", args[0]).Err }

func share(c bus.Client, args []string) error {
	for _, dir := range args {
		expanded, err := config.ExpandFolder(dir)
		if err != nil && dir != "" {
			expanded, err = filepath.Abs(dir)
		}
		if err == nil {
			err = c.Call(bus.Name+".SetSyncFolder", expanded).Err
		}
		if err != nil {
			return err
		}
	}
	if err := c.Call(bus.Name+".SetSyncEnabled", true).Err; err != nil {
		return err
	}
	status, err := getStatus(c)
	if err == nil {
		fmt.Printf("Sharing %s with paired hosts.\n", status.Folder)
	}
	return err
}

func unshare(c bus.Client, _ []string) error { return c.Call(bus.Name+".SetSyncEnabled", false).Err }

func newConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use: "config [FILE]", Short: "Check daemon.conf, and print what it says", Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			path, err := config.Path()
			if len(args) > 0 {
				path = args[0]
				_, err = os.Stat(path)
			}
			if err != nil {
				return err
			}
			c, err := config.Load(path)
			if err != nil {
				return err
			}
			fmt.Printf("folder    %s\nenabled   %t\ninterval  %v\n", c.Folder, c.Enabled, c.Interval)
			for _, name := range c.Unknown {
				fmt.Printf("ignored   %s\n", name)
			}
			return nil
		},
	}
}

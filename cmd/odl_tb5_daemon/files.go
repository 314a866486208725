package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/spf13/cobra"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/folder"
	"odl/internal/device"
)

type fileOptions struct {
	host  string
	there bool
}

func fileCommands() []*cobra.Command {
	o, paths := new(fileOptions), cobra.MinimumNArgs(1)
	remove := newClientCommand("remove FILE...", "Remove a copy of a file that both hosts have", paths, o.remove)
	remove.Flags().BoolVar(&o.there, "there", false, "remove the other host's copy, and not this one's")
	commands := []*cobra.Command{
		newClientCommand("list [DIRECTORY]", "List the files of both hosts", cobra.MaximumNArgs(1), o.list),
		newClientCommand("fetch PATH...", "Copy files or directories from the other host; . is all", paths, o.mover("Fetch")),
		newClientCommand("push PATH...", "Copy files or directories to the other host; . is all", paths, o.mover("Push")),
		remove,
	}
	commands[0].Aliases, remove.Aliases = []string{"ls"}, []string{"rm"}
	for _, cmd := range commands {
		cmd.Flags().StringVar(&o.host, "host", "", "the other host's `name` (default: the one that was paired first)")
	}
	return append(commands, newClientCommand("cancel", "End the transfers that were started here", cobra.NoArgs, cancel))
}

// shown quotes a name that a terminal would act on.
func shown(name string) string {
	if device.Printable(name) != name {
		return strconv.Quote(name)
	}
	return name
}

func (o *fileOptions) list(c bus.Client, args []string) error {
	files, err := bus.Ask[[]bus.File](c, "List", o.host, strings.Join(args, ""))
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "WHERE\tSIZE\tMODIFIED\tPATH")
	for _, file := range files {
		size, name := bus.Size(file.Size), shown(file.Path)
		if file.IsDir {
			size, name = "-", name+"/"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", file.Location, size, time.Unix(0, file.Modified).Format("2006-01-02 15:04"), name)
	}
	return table.Flush()
}

func (o *fileOptions) mover(method string) func(bus.Client, []string) error {
	return func(c bus.Client, paths []string) error {
		for _, path := range paths {
			summary, err := bus.Ask[folder.Summary](c, method, o.host, path)
			if failure, ok := errors.AsType[dbus.Error](err); ok && failure.Name == "org.freedesktop.DBus.Error.NoReply" {
				return errors.New("the daemon has stopped, and resumes the transfer when it next starts")
			}
			if err != nil {
				return err
			}
			fmt.Printf("%s: %v\n", shown(path), summary)
		}
		return nil
	}
}

func (o *fileOptions) remove(c bus.Client, paths []string) error {
	for _, path := range paths {
		if err := c.Call(bus.Extension+".Remove", o.host, path, o.there).Err; err != nil {
			return err
		}
	}
	return nil
}

func cancel(c bus.Client, _ []string) error {
	var count uint32
	err := c.Call(bus.Extension + ".Cancel").Store(&count)
	if err == nil {
		fmt.Println(count, "cancelled")
	}
	return err
}

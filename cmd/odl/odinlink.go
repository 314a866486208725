package main

import (
	"path/filepath"
	"slices"
)

// arguments returns the command line without the program's name. Under the name odl_tb5_cli it
// also takes the spelling of OdinLink's README, where the role is a flag: --server or --client.
func arguments(argv []string) []string {
	args := argv[1:]
	at := slices.IndexFunc(args, func(arg string) bool { return arg == "--server" || arg == "--client" })
	if filepath.Base(argv[0]) != "odl_tb5_cli" || at < 0 {
		return args
	}
	return slices.Concat([]string{args[at][len("--"):]}, args[:at], args[at+1:])
}

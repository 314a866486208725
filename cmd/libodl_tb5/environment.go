package main

/*
extern char **environ;

static char *environment_entry(int i)
{
	return environ ? environ[i] : 0;
}
*/
import "C"

import (
	"os"
	"strings"
)

// The Go runtime reads the environment that the process began with, and so misses the settings
// that the program added before it loaded us.
func init() {
	for i := C.int(0); C.environment_entry(i) != nil; i++ {
		name, value, _ := strings.Cut(C.GoString(C.environment_entry(i)), "=")
		if strings.HasPrefix(name, "ODL_") && os.Getenv(name) != value {
			_ = os.Setenv(name, value) // fails only for a name that no environment can hold
		}
	}
}

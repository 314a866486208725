package launch

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// launchers are the programs whose options outrank the environment, without a suffix such as
// ".openmpi".
var launchers = []string{"mpirun", "mpiexec", "orterun", "prterun", "oshrun"}

// CheckCommand refuses an MPI launcher's command line that would undo the plan.
func (p *Plan) CheckCommand(command []string) error {
	program, _, _ := strings.Cut(filepath.Base(command[0]), ".")
	if !slices.Contains(launchers, program) {
		return nil
	}
	for i := 1; i < len(command); i++ {
		option, operands := command[i], command[i+1:]
		if !strings.HasPrefix(option, "-") {
			continue
		}
		var name, value string
		switch strings.TrimLeft(option, "-") {
		case "genvnone", "envnone", "genvlist", "envlist":
			return fmt.Errorf("%s keeps odl's settings from the ranks: remove it", option)
		case "mca", "gmca", "omca":
			name, value = assignment(operands)
			name = mcaPrefix + name
		case "x", "env", "genv":
			name, value = assignment(operands)
		}
		if option == "-x" && len(operands) > 0 && !strings.Contains(operands[0], "=") {
			continue // forwards the value that we set
		}
		if staysOnODL := p.selectors[name]; staysOnODL != nil && !staysOnODL(value) {
			return fmt.Errorf("%s sets %s to %q, which leads away from odl: with --via %s it is %q",
				option, strings.TrimPrefix(name, mcaPrefix), value, p.via, p.settings[name])
		}
	}
	return nil
}

// assignment reads NAME=VALUE or NAME VALUE from the words after an option.
func assignment(words []string) (name, value string) {
	if len(words) == 0 {
		return "", ""
	}
	name, value, joined := strings.Cut(words[0], "=")
	if !joined && len(words) > 1 {
		value = words[1]
	}
	return name, value
}

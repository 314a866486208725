package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"odl/internal/launch"
)

var (
	ourSettings = regexp.MustCompile(`^(ODL_|FI_|UCX_|OMPI_MCA_|MPIR_CVAR_|NCCL_|RDMAV_|LD_PRELOAD=|LD_LIBRARY_PATH=)`)
	ourMessages = regexp.MustCompile(`(?im)^.*(odl|thunderbolt|usb4|^\$ dmesg|^dmesg:).*\n`)
)

// PrepareBundle makes the directory for Bundle. It refuses one in which files could be overwritten.
func PrepareBundle(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err == nil && len(entries) > 0 {
		return fmt.Errorf("%s is not empty: name a new directory", dir)
	}
	return err
}

// Bundle saves the findings, the logs of Exercise and a description of the host. It takes only the
// variables and kernel messages that concern odl, since a bundle is made to be posted.
func (h *Host) Bundle(ctx context.Context, dir string, findings []Finding) error {
	var text, host strings.Builder
	for _, f := range findings {
		f.Print(&text)
	}
	h.logs["doctor.txt"] = text.String()

	for _, setting := range os.Environ() {
		if ourSettings.MatchString(setting) {
			fmt.Fprintln(&host, setting)
		}
	}
	for _, pattern := range []string{
		"/proc/version", "/etc/os-release", moduleDir + "/version", moduleDir + "/parameters/*",
		"/sys/class/odl_tb5/*/*", "/sys/class/odl_tb5/*/statistics/*",
		bus + "/devices/*/*_name", bus + "/devices/*/[rt]x_*", bus + "/devices/*/generation", bus + "/devices/*/security",
	} {
		for _, name := range h.glob(pattern) {
			if value := h.text(name); value != "" {
				fmt.Fprintf(&host, "%s: %s\n", name, value)
			}
		}
	}
	h.logs["host.txt"] = host.String()

	// A tool that is missing or fails says so in its log.
	_, _ = h.run(ctx, "kernel.log", os.Environ(), "dmesg")
	h.logs["kernel.log"] = strings.Join(ourMessages.FindAllString(h.logs["kernel.log"], -1), "")
	_, _ = h.run(ctx, "ibv_devinfo.log", os.Environ(), "ibv_devinfo", "-v")
	if plan, err := launch.NewPlan(launch.ViaOFI, h.libDir, os.Environ()); err == nil {
		_, _ = h.run(ctx, "fi_info.log", plan.Environ(), "fi_info", "-p", "odl", "-v")
	}

	var failures []error
	for name, contents := range h.logs {
		failures = append(failures, os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o666))
	}
	return errors.Join(failures...)
}

package doctor

import (
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

const (
	provider       = "libodl-fi.so"
	verbsConfigDir = "/etc/libibverbs.d"
	reinstall      = "reinstall odl"
)

// systemLibrary finds a shared library where the loader would.
func (h *Host) systemLibrary(name string) (string, bool) {
	dirs := slices.Concat(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")),
		[]string{"/usr/local/lib"}, h.glob("/usr/lib/*-linux-gnu"), []string{"/usr/lib64", "/usr/lib"})
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); h.exists(path) && !is32Bit(h.path(path)) {
			return path, true
		}
	}
	return "", false
}

func is32Bit(path string) bool {
	file, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return file.Class == elf.ELFCLASS32
}

// privateABI returns the number that libibverbs puts in the name of the plugins that it loads.
func privateABI(library string) (string, error) {
	file, err := elf.Open(library)
	if err != nil {
		return "", err
	}
	defer file.Close()
	versions, err := file.DynamicVersions()
	if err != nil {
		return "", err
	}
	for _, version := range versions {
		if abi, ok := strings.CutPrefix(version.Name, "IBVERBS_PRIVATE_"); ok {
			return abi, nil
		}
	}
	return "", errors.New("it has no IBVERBS_PRIVATE version")
}

func (h *Host) checkVerbs() Finding {
	const preload = "`odl run --via verbs` needs no plugin"
	library, ok := h.systemLibrary("libibverbs.so.1")
	if !ok {
		return found(Skipped, "libibverbs is not installed; only verbs programs need it")
	}
	abi, err := privateABI(h.path(library))
	if err != nil {
		return found(Warning, "%s is not rdma-core's: %v", library, err).fix("install rdma-core's libibverbs")
	}
	suffix := "-rdmav" + abi + ".so"
	plugin := filepath.Join(h.libDir, "libibverbs", "libodl_tb5")
	if !h.exists(plugin + suffix) {
		return found(Warning, "%s loads plugins of ABI %s, and this release of odl has none", library, abi).
			fix("upgrade odl; %s", preload)
	}
	for _, name := range filepath.SplitList(os.Getenv("RDMAV_DRIVERS")) {
		if h.sameFile(name+suffix, plugin+suffix) {
			return found(OK, "ABI %s; RDMAV_DRIVERS names the plugin", abi)
		}
	}
	for _, config := range h.glob(verbsConfigDir + "/*") {
		for line := range strings.Lines(h.text(config)) {
			name, _ := strings.CutPrefix(strings.TrimSpace(line), "driver ")
			if name == "odl_tb5" {
				name = filepath.Join(filepath.Dir(library), "libibverbs", "libodl_tb5")
			}
			if h.sameFile(name+suffix, plugin+suffix) {
				return found(OK, "ABI %s; %s names the plugin", abi, config)
			}
		}
	}
	return found(Warning, "no file in %s names this installation's plugin, so ibv_devinfo will list no cable", verbsConfigDir).
		fix("install odl as root, or run `export RDMAV_DRIVERS=%s`; %s", shellescape.Quote(plugin), preload)
}

func (h *Host) checkLibfabric() Finding {
	ours := filepath.Join(h.libDir, "libfabric", provider)
	if !h.exists(ours) {
		return found(Broken, "%s is missing", ours).fix(reinstall)
	}
	library, ok := h.systemLibrary("libfabric.so.1")
	if !ok {
		return found(Warning, "libfabric is not installed, so only an MPI with its own copy can load the provider").
			fix("install libfabric1 (libfabric on Fedora)")
	}
	own := filepath.Join(filepath.Dir(library), "libfabric")
	dirs := []string{own}
	cure := "run `sudo mkdir -p " + shellescape.Quote(own) + " && sudo ln -sf " + shellescape.QuoteCommand([]string{ours, own}) + "`"
	if path := os.Getenv("FI_PROVIDER_PATH"); path != "" {
		dirs, cure = filepath.SplitList(path), "add "+filepath.Dir(ours)+" to FI_PROVIDER_PATH, or unset it"
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, provider)
		if h.sameFile(path, ours) {
			return found(OK, "finds the provider in %s", dir)
		}
		if h.exists(path) {
			return found(Warning, "%s belongs to another installation of odl", path).fix("%s", cure)
		}
	}
	return found(Warning, "libfabric looks in %s, so it finds the provider only under `odl run`", strings.Join(dirs, ":")).
		fix("%s", cure)
}

func (h *Host) sameFile(a, b string) bool {
	infoA, errA := os.Stat(h.path(a))
	infoB, errB := os.Stat(h.path(b))
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

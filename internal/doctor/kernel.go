package doctor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"odl/internal/device"
)

const (
	bus       = "/sys/bus/thunderbolt"
	moduleDir = "/sys/module/odl_tb5"
	// secureBoot holds four bytes of attributes, then 1 if Secure Boot is on.
	secureBoot = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
)

func (h *Host) checkController() Finding {
	const meanwhile = "Without a controller, odl still works within one host"
	if !h.exists(bus) {
		return found(Broken, "the kernel's thunderbolt driver is not loaded").
			fix("run `sudo modprobe thunderbolt`. %s", meanwhile)
	}
	domains := h.glob(bus + "/devices/domain*")
	if len(domains) == 0 {
		return found(Broken, "no Thunderbolt or USB4 controller was found").
			fix("enable it in the firmware set-up; some appear only while a cable is in. %s", meanwhile)
	}
	if h.text("/sys/module/thunderbolt/parameters/xdomain") == "N" {
		return found(Broken, "the thunderbolt driver has host-to-host connections turned off").
			fix("remove xdomain=0 from the kernel command line or /etc/modprobe.d, and reboot")
	}
	return found(OK, "%d found", len(domains))
}

func (h *Host) checkModule() Finding {
	if !h.exists(moduleDir) {
		return h.whyNotLoaded()
	}
	if h.exists(moduleDir + "/parameters/odl_busy_poll_us") {
		return found(Broken, "the loaded odl_tb5 is upstream OdinLink's, which has another interface").
			fix("uninstall it, install odl-dkms, and run `sudo rmmod odl_tb5 && sudo modprobe odl_tb5`")
	}
	var err error
	if h.devices, err = device.List(os.DirFS(h.root)); err != nil {
		return found(Broken, "the loaded odl_tb5 is not from this release: %v", err).
			fix("install the odl-dkms of this release, and run `sudo rmmod odl_tb5 && sudo modprobe odl_tb5`")
	}
	return found(OK, "odl_tb5 is loaded")
}

func (h *Host) whyNotLoaded() Finding {
	release := h.text("/proc/sys/kernel/osrelease")
	modules := "/lib/modules/" + release
	if !strings.Contains(h.text(modules+"/modules.dep"), "/odl_tb5.ko") {
		sources := h.glob("/usr/src/odl_tb5-*/dkms.conf")
		switch {
		case len(sources) == 0:
			return found(Broken, "odl_tb5 is not installed").
				fix("install the odl-dkms package, or run `sudo make install-module` in the source tree")
		case !h.exists(modules + "/build"):
			return found(Broken, "DKMS cannot build odl_tb5 without the headers of kernel %s", release).
				fix("install linux-headers-%s (kernel-devel on Fedora), then run `sudo dkms autoinstall`", release)
		}
		version := strings.TrimPrefix(filepath.Base(filepath.Dir(sources[len(sources)-1])), "odl_tb5-")
		return found(Broken, "DKMS has not built odl_tb5 for kernel %s", release).
			fix("run `sudo dkms install odl_tb5/%[1]s`; if that fails, read /var/lib/dkms/odl_tb5/%[1]s/build/make.log", version)
	}
	if strings.HasSuffix(h.text(secureBoot), "\x01") || h.text("/sys/module/module/parameters/sig_enforce") == "Y" {
		key := "/var/lib/dkms/mok.pub"
		if ubuntu := "/var/lib/shim-signed/mok/MOK.der"; h.exists(ubuntu) {
			key = ubuntu
		}
		return found(Broken, "odl_tb5 is not loaded, and Secure Boot admits only modules with an enrolled key").
			fix("run `sudo modprobe odl_tb5`; if the key is rejected, run `sudo mokutil --import %s`, reboot and confirm", key)
	}
	return found(Broken, "odl_tb5 is built but not loaded").fix("run `sudo modprobe odl_tb5`")
}

// cables returns the devices that have a peer at the other end of a cable.
func (h *Host) cables() []device.Device {
	return slices.DeleteFunc(slices.Clone(h.devices), func(d device.Device) bool {
		return d.Loopback || d.State == device.Unplugged
	})
}

// neighbours names the hosts that the thunderbolt driver sees, whatever they run.
func (h *Host) neighbours() []string {
	var names []string
	for _, uevent := range h.glob(bus + "/devices/*/uevent") {
		if strings.Contains(h.text(uevent), "DEVTYPE=thunderbolt_xdomain") {
			names = append(names, device.Device{PeerName: h.text(filepath.Dir(uevent) + "/device_name")}.Peer())
		}
	}
	return names
}

func (h *Host) checkCable() Finding {
	neighbours := h.neighbours()
	if len(neighbours) == 0 {
		return found(Broken, "no other host is at the end of a cable").
			fix("join the two hosts' Thunderbolt or USB4 ports with a Thunderbolt or USB4 cable; a charging cable will not do")
	}
	return found(OK, "leads to %s", strings.Join(neighbours, ", "))
}

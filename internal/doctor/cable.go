package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/sys/unix"

	"odl/internal/device"
)

// fullGbps is what every Thunderbolt 3 or later link can reach: two lanes of 20 Gb/s.
const fullGbps = 40

const replug = "replug the cable, or try another port or a cable rated for %d Gb/s"

// diagnosis explains one of the module's reasons for a cable that is not up.
type diagnosis struct{ reason, detail, fix string }

const freeARing = "run `sudo ip link set thunderbolt0 down`, or close a USB4STREAM device; odl retries by itself. " +
	"If another of the controller's cables has two rails, stop odl.service, and reload the module with rails=1"

var peerDiagnoses = []diagnosis{
	{"upstream-peer", "the peer runs upstream OdinLink, whose wire format is different", "install odl there in its place"},
	{"host-id-clash", "both ends have the same host id",
		"give one of them another host_id, or none; for a cable within one machine, load the module with host_per_controller=1"},
	{"no-answer", "the peer advertises odl but does not answer", "run `odl doctor` there, and read its kernel log"},
	{"peer-logout", "the peer logged out, as it does to sleep or shut down", "wake it"},
	{"suspended", "this host is going to sleep", "wait until it has resumed"},
}

var versionDiagnoses = []diagnosis{
	{"e2e-mismatch", "the module's e2e parameter differs between the ends", "stop odl.service, and reload the module with e2e=0 on both"},
}

// A failure of our own comes before the peer's report of one.
var ringDiagnoses = []diagnosis{
	{"no-free-ring", "the controller has no free DMA ring", freeARing},
	{"no-hopid", "the path's HopID is taken", freeARing},
	{"no-memory", "the rings' buffers could not be allocated", "stop odl.service, and reload the module with a lower odl_ring_size"},
	{"no-path", "the connection manager refused a DMA tunnel", "run `sudo modprobe -r thunderbolt-net`: firmware allows one tunnel a peer"},
	{"no-data", "the login works, but no frame crosses", "stop odl.service, and reload the module with e2e=0 on both hosts; then replug the cable"},
	{"peer-failed", "the peer could not set up its rings", "run `odl doctor` there"},
}

// diagnose returns the first diagnosis that fits a cable, or else healthy.
func (h *Host) diagnose(diagnoses []diagnosis, healthy Finding) Finding {
	for _, known := range diagnoses {
		for _, d := range h.cables() {
			if d.Reason == known.reason {
				return found(Broken, "%s to %s: %s", d.Name, d.Peer(), known.detail).fix("%s", known.fix)
			}
		}
	}
	return healthy
}

// describe says something about each cable.
func (h *Host) describe(about func(device.Device) string) Finding {
	var parts []string
	for _, d := range h.cables() {
		parts = append(parts, d.Name+": "+about(d))
	}
	return found(OK, "%s", strings.Join(parts, "; "))
}

func (h *Host) checkPeer() Finding {
	if len(h.cables()) == 0 {
		return found(Broken, "%s does not advertise odl", strings.Join(h.neighbours(), ", ")).
			fix("run `sudo modprobe odl_tb5` there: a device appears only when both hosts have loaded it")
	}
	return h.diagnose(peerDiagnoses, h.describe(device.Device.Peer))
}

func (h *Host) checkVersion() Finding {
	for _, d := range h.cables() {
		if d.Reason == "version-mismatch" {
			return found(Broken, "%s: this host speaks protocol %d and %s speaks %d", d.Name, d.Version, d.Peer(), d.PeerVersion).
				fix("install the same release on both hosts, stop odl.service, and reload the module")
		}
	}
	return h.diagnose(versionDiagnoses, found(OK, "protocol %d", h.cables()[0].Version))
}

func (h *Host) checkRing() Finding {
	rest := h.describe(func(d device.Device) string { return fmt.Sprintf("up, rails %d", d.Rails) })
	if at := slices.IndexFunc(h.cables(), func(d device.Device) bool { return d.State != device.Up }); at >= 0 {
		d := h.cables()[at]
		rest = found(Broken, "%s is in state %s, for reason %s", d.Name, d.State, d.Reason).
			fix("run `odl doctor` again in a few seconds; if nothing changes, read `sudo dmesg`")
	}
	return h.diagnose(ringDiagnoses, rest)
}

func (h *Host) checkSpeed() Finding {
	for _, d := range h.cables() {
		if h.TrainedSlowly(d) {
			return found(Warning, "%s trained at %s, below the usual %d", d.Name, d.Speed(), fullGbps).
				fix(replug, fullGbps)
		}
	}
	return h.describe(func(d device.Device) string {
		if h.speedIsUncertain(d) {
			return d.Speed() + ", or four times that: this kernel reports a 40 Gb/s lane as 10"
		}
		return d.Speed()
	})
}

// TrainedSlowly reports whether a cable is known to run below the speed that every link can reach.
func (h *Host) TrainedSlowly(d device.Device) bool {
	return d.Gbps() < fullGbps && !h.speedIsUncertain(d)
}

// knowsFastLanes reports whether a kernel has learnt of 40 Gb/s lanes. Before 6.5 it reports them as 10.
func knowsFastLanes(release string) bool {
	var major, minor int
	_, err := fmt.Sscanf(release, "%d.%d", &major, &minor)
	return err != nil || major > 6 || major == 6 && minor >= 5
}

// speedIsUncertain reports whether the cable's lanes may be faster than the kernel can say. Only USB4
// controllers, which it calls generation 4, can have such lanes.
func (h *Host) speedIsUncertain(d device.Device) bool {
	if d.LaneGbps != 10 || knowsFastLanes(h.text("/proc/sys/kernel/osrelease")) {
		return false
	}
	return slices.ContainsFunc(h.glob(bus+"/devices/*-0/generation"), func(name string) bool { return h.text(name) == "4" })
}

// checkPermissions lists the devices afresh, because loopback ones need no controller.
func (h *Host) checkPermissions() Finding {
	devices, _ := device.List(os.DirFS(h.root)) // the module step reports a failure
	if len(devices) == 0 {
		return found(Skipped, "there is no device yet")
	}
	for _, d := range devices {
		node := "/dev/" + d.Name
		info, err := os.Stat(h.path(node))
		if errors.Is(err, fs.ErrNotExist) {
			return found(Broken, "%s is missing", node).
				fix("in a container, pass the device in; otherwise run `sudo udevadm trigger`")
		}
		if err != nil {
			return found(Broken, "%v", err).fix("make /dev searchable")
		}
		if unix.Access(h.path(node), unix.R_OK|unix.W_OK) == nil {
			continue
		}
		denied := found(Broken, "this user may not open %s", node)
		gid := info.Sys().(*syscall.Stat_t).Gid
		group, err := user.LookupGroupId(strconv.Itoa(int(gid)))
		if err != nil || gid == 0 || info.Mode()&0o060 != 0o060 {
			return denied.fix("install 71-odl-tb5.rules, which odl-dkms holds, and run `sudo udevadm trigger`")
		}
		return denied.fix("run `sudo usermod -aG %s $USER`, and log in again", shellescape.Quote(group.Name))
	}
	return found(OK, "this user may open every device")
}

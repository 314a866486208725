package stream

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"odl/fabric"
	"odl/fabric/socket"
)

const (
	devicePrefix = "/dev/odl_tb5_"
	// A handle on a real cable takes the first free one of these ports.
	firstPort, ports = 64, 16
	// Simulated cable N joins port firstSimPort+N of two pretend hosts.
	firstSimPort, simCables               = 128, 16
	firstSimHost            fabric.HostID = 0x51b0bffe
	// stateInterval is how often a wait for a real cable looks at it.
	stateInterval = 20 * time.Millisecond
)

// kind says what joins the two ends.
type kind int

const (
	realKind kind = iota
	// simulatedKind is one of the numbered software cables, which belong to no host.
	simulatedKind
	// pathKind is whatever leads to a named host that is not at the end of a real cable: see host.go.
	pathKind
)

// cable is what a handle is open on.
type cable struct {
	fabric.Cable
	kind kind
	// locks is a device file whose byte firstLock+N is locked by whichever handle has stream N. It is nil
	// on a software cable, where an end has only one handle.
	locks     *os.File
	firstLock int64
	// claim, if not nil, keeps other handles from the same end of a software path.
	claim *os.File
}

func (c *cable) simulated() bool { return c.kind == simulatedKind }

// indexOfPath returns the number of the device that a path names, which may be a simulated one.
func indexOfPath(path string) (int, unix.Errno) {
	target, err := filepath.EvalSymlinks(path)
	name := filepath.Clean(cmp.Or(target, path))
	if absolute, err := filepath.Abs(name); err == nil {
		name = absolute
	}
	if number, ok := strings.CutPrefix(name, devicePrefix); ok {
		if index, err := strconv.ParseUint(number, 10, 16); err == nil {
			return int(index), 0
		}
	}
	errno := unix.ENOTTY
	errors.As(err, &errno)
	return 0, errno
}

func findCable(index int) (cable, error) {
	if err := fabric.CheckSettings(); err != nil {
		return cable{}, err
	}
	if mayUseRealCables() {
		cables, err := fabric.Cables()
		if at := slices.IndexFunc(cables, func(c fabric.Cable) bool { return c.Index == index }); at >= 0 {
			return realCable(cables[at], cables)
		} else if err != nil {
			return cable{}, err
		} else if len(cables) > 0 || fabric.ChosenLink() == "tb" {
			return cable{}, unix.ENOENT
		}
	}
	if index < 0 || index >= simCables {
		return cable{}, unix.ENOENT
	}
	return softwareCable(simulatedKind, index, "simulated cable"), nil
}

func mayUseRealCables() bool {
	link := fabric.ChosenLink()
	return link == "tb" || link != "sim" && link != "shm" && os.Getenv("ODL_SIM_HOST") == ""
}

func softwareCable(kind kind, index int, name string) cable {
	return cable{kind: kind, Cable: fabric.Cable{Index: index, LaneGbps: 20, Lanes: 2, PeerVendor: "odl", PeerName: name}}
}

// realCable opens the locks of a cable. Cables between the same two hosts share their streams.
func realCable(c fabric.Cable, all []fabric.Cable) (cable, error) {
	first := slices.IndexFunc(all, func(other fabric.Cable) bool { return other.Host == c.Host && other.PeerHost == c.PeerHost })
	locks, err := os.OpenFile(devicePrefix+strconv.Itoa(all[first].Index), os.O_RDWR, 0)
	return cable{Cable: c, locks: locks}, err
}

// addresses lists where handles may be at one end of a real cable, or at both of a simulated one.
func (c *cable) addresses(host fabric.HostID) (list []fabric.Address) {
	if c.simulated() {
		port := uint16(firstSimPort + c.Index)
		return []fabric.Address{{Host: firstSimHost, Port: port}, {Host: firstSimHost + 1, Port: port}}
	}
	for port := range uint16(ports) {
		list = append(list, fabric.Address{Host: host, Port: firstPort + port})
	}
	return list
}

func (c *cable) attach(config socket.Config) (*socket.Endpoint, error) {
	link, places := map[kind]string{realKind: "tb", simulatedKind: "sim"}[c.kind], c.addresses(c.Host)
	for _, at := range places {
		config.Core = fabric.Config{Host: at.Host, Port: at.Port, Public: true, Link: link}
		endpoint, err := socket.Open(config)
		if !errors.Is(err, unix.EADDRINUSE) {
			return endpoint, err
		}
	}
	return nil, fmt.Errorf("the cable already has its %d handles: %w", len(places), unix.EBUSY)
}

func (c *cable) peerAddresses(self fabric.Address) []fabric.Address {
	return slices.DeleteFunc(c.addresses(c.PeerHost), func(at fabric.Address) bool { return at == self })
}

// reaches tells this cable's peers from those of the host's other cables, which use the same ports.
func (c *cable) reaches(peer fabric.Address) bool {
	if c.simulated() {
		return true
	}
	if c.PeerHost == 0 {
		c.refresh()
	}
	return peer.Host == c.PeerHost
}

func (c *cable) refresh() {
	if c.kind != realKind {
		c.Up = true
		return
	}
	c.Up = false
	cables, _ := fabric.Cables() // a cable that cannot be read is not up
	for _, now := range cables {
		if now.Index == c.Index {
			c.Cable = now
		}
	}
}

func (c *cable) reserve(id uint8) bool { return c.lock(id, unix.F_WRLCK) }
func (c *cable) unreserve(id uint8)    { c.lock(id, unix.F_UNLCK) }

// lock does nothing on a loopback device, whose handles are each other's peers.
func (c *cable) lock(id uint8, lockType int16) bool {
	return c.locks == nil || c.Host == c.PeerHost ||
		unix.FcntlFlock(c.locks.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: lockType, Whence: io.SeekStart, Start: c.firstLock + int64(id), Len: 1}) == nil
}

func (c *cable) close() {
	// Close does nothing to a nil file.
	_, _ = c.locks.Close(), c.claim.Close()
}

// isReady is OdinLink's READY: a real cable is up. Any other is up while it has a second
// end, and until what that end sent is read.
func (d *device) isReady() bool {
	if d.cable.kind != realKind {
		for id := range d.streams {
			if d.streams[id].messages.Len() > 0 {
				return true
			}
		}
		return len(d.peers) > 0
	}
	d.cable.refresh()
	return d.cable.Up
}

func (d *device) waitReady(timeout time.Duration) unix.Errno {
	for start := time.Now(); !d.isReady(); {
		var pause time.Duration
		if d.cable.kind == realKind {
			pause = stateInterval
		}
		if timeout > 0 {
			left := timeout - time.Since(start)
			if left <= 0 {
				return unix.ETIMEDOUT
			}
			pause = min(cmp.Or(pause, left), left)
		}
		interrupted := d.sleep(&d.general, pause)
		if d.closing {
			return unix.ECANCELED
		} else if interrupted {
			return unix.EINTR
		}
	}
	return 0
}

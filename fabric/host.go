package fabric

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"odl/fabric/internal/link"
	"odl/fabric/internal/link/sim"
	"odl/fabric/internal/link/tb"
	"odl/fabric/internal/settings"
	"odl/fabric/internal/wire"
	"odl/internal/device"
	"odl/internal/limits"
)

var readSettings = sync.OnceValues(func() (settings.Settings, error) { return settings.Read(os.Getenv) })

// CheckSettings returns an error that names each bad ODL_* variable.
func CheckSettings() error {
	_, err := settings.Read(os.Getenv)
	return err
}

// ChosenLink returns ODL_LINK as "auto", "shm", "sim" or "tb". CheckSettings reports a bad value.
func ChosenLink() string {
	s, _ := settings.Read(os.Getenv)
	return s.Link
}

var logger = sync.OnceValue(func() *zap.Logger {
	s, _ := readSettings()
	encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), s.LogLevel)).Named(fmt.Sprintf("odl[%d]", os.Getpid()))
})

// Log returns the process's logger, which follows ODL_LOG.
func Log() *zap.Logger { return logger() }

// LocalHost returns the id that this process's endpoints have.
func LocalHost() (HostID, error) {
	localHost.Lock()
	defer localHost.Unlock()
	var err error
	if localHost.id == 0 {
		localHost.id, err = findLocalHost()
		limits.Explain(err)
		if name, _ := os.Hostname(); err == nil && link.KnownName(uint32(localHost.id)) == "" {
			link.NameHost(uint32(localHost.id), name)
		}
	}
	return localHost.id, err
}

// localHost keeps the id once it is known. A failure is not kept, since it may be for lack of a descriptor.
var localHost struct {
	sync.Mutex
	id HostID
}

// findLocalHost returns the module's id for this host, since cables know it by that. Without the module any id
// will do on which the machine's processes agree.
func findLocalHost() (HostID, error) {
	s, err := readSettings()
	if err != nil {
		return 0, err
	}
	if s.SimHost != "" && s.Link != "tb" {
		host := hostNamed(s.SimHost)
		link.NameHost(uint32(host), s.SimHost)
		return host, nil
	}
	if devices, _ := tb.Devices(s.Devices); len(devices) > 0 {
		return HostID(devices[0].Host), nil
	}
	if host, ok := moduleHost(hostIDParameter); ok {
		return host, nil
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return 0, fmt.Errorf("identifying this host: %w", err)
	}
	return hostNamed(string(boot)), nil
}

// hostIDParameter shows the id that the module was given or has chosen, also before its first cable.
const hostIDParameter = "/sys/module/odl_tb5/parameters/host_id"

func moduleHost(path string) (HostID, bool) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, false
	}
	id, err := strconv.ParseUint(strings.TrimSpace(string(text)), 0, 32)
	host := HostID(id)
	return host, err == nil && host>>16 != 0 && host.LID() != 0 && host.LID() <= wire.MaxLID
}

func hostNamed(name string) HostID { return HostID(sim.HostID(name)) }

// Cable describes a /dev/odl_tb5_N that this process may use.
type Cable struct {
	Index                int
	Up                   bool
	Host, PeerHost       HostID
	LaneGbps, Lanes      int
	UUID, PeerUUID       [16]byte
	PeerVendor, PeerName string
}

// HasDirectRing reports whether the cable could receive straight into a program's memory when it last came up.
func (c *Cable) HasDirectRing() bool { return device.HasDirectRing(os.DirFS("/"), c.Index) }

// Cables lists the cables, within ODL_DEVICES. An error is about those that could not be opened.
func Cables() ([]Cable, error) {
	s, err := readSettings()
	if err != nil {
		return nil, err
	}
	devices, err := tb.Devices(s.Devices)
	var cables []Cable
	for _, d := range devices {
		cables = append(cables, Cable{
			Index: d.Index, Up: d.Up(), Host: HostID(d.Host), PeerHost: HostID(d.PeerHost),
			LaneGbps: int(d.LaneGbps), Lanes: int(d.Lanes), UUID: d.UUID, PeerUUID: d.PeerUUID,
			PeerVendor: unix.ByteSliceToString(d.PeerVendor[:]), PeerName: unix.ByteSliceToString(d.PeerName[:]),
		})
	}
	return cables, err
}

// FindHost returns the other host that has a name, in any case. It is in ODL_SIM_CABLES, at the end of a
// cable that is up, or in the module's routes.
func FindHost(name string) (HostID, error) {
	s, err := readSettings()
	if err != nil {
		return 0, err
	}
	if lower := strings.ToLower(name); s.Cluster != nil && s.Link != "tb" && slices.Contains(s.Cluster.Names, lower) {
		return hostNamed(lower), nil
	}
	cables, err := Cables()
	for _, cable := range cables {
		if cable.Up && strings.EqualFold(name, cable.PeerName) {
			return cable.PeerHost, nil
		}
	}
	for _, cable := range cables {
		table, _ := device.TableOf(cable.Index) // a module that does not forward has none
		for _, route := range table.Routes {
			if strings.EqualFold(name, route.Name) {
				return HostID(route.Host), nil
			}
		}
	}
	return 0, errors.Join(fmt.Errorf("no cable leads to a host named %q", name), err)
}

// unguessable returns 64 random bits.
func unguessable() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:])
	return binary.LittleEndian.Uint64(b[:])
}

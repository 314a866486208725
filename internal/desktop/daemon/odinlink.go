package daemon

import (
	"context"
	"time"

	"github.com/godbus/dbus/v5"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/folder"
	"odl/internal/desktop/sysinfo"
	"odl/internal/device"
)

// odinLink has the methods of OdinLink's interface. Its "peer" is the host that was paired first.
// A method that fails gives an error with the reason, where OdinLink's gives false.
type odinLink struct{ d *daemon }

type deviceRow struct {
	Index       int32
	State, Peer string
}

func (o odinLink) GetDevices() (rows []deviceRow, _ *dbus.Error) {
	for _, cable := range o.d.status().Cables {
		rows = append(rows, deviceRow{int32(cable.Index), cable.State, cable.Peer})
	}
	return rows, nil
}

func (o odinLink) GetPeerInfo(index int32) (uuid string, laneGbps, lanes uint32, state, vendor, name string, _ *dbus.Error) {
	d, err := o.d.cables.find(index)
	return device.Printable(d.PeerUUID), uint32(d.LaneGbps), uint32(d.Lanes), stateOf(d), device.Printable(d.PeerVendor), peerName(d), busError(err)
}

func (o odinLink) RunTest(index int32, name string) (string, *dbus.Error) {
	id, err := o.d.tests.start(index, name)
	return id, busError(err)
}

// CancelTest gives false for a test that has ended.
func (o odinLink) CancelTest(id string) (bool, *dbus.Error) {
	found, err := o.d.tests.find(id)
	if err != nil {
		return false, busError(err)
	}
	found.cancel(errCancelled)
	return found.result == "", nil
}

func (o odinLink) GetTestStatus(id string) (state string, percent uint32, step string, _ *dbus.Error) {
	found, err := o.d.tests.find(id)
	return found.state, found.percent, found.step, busError(err)
}

func (o odinLink) GetTestResult(id string) (string, *dbus.Error) {
	found, err := o.d.tests.find(id)
	if err == nil && found.result == "" {
		err = folder.Unavailable.Errorf("test %s is %s, and has no result yet", id, found.state)
	}
	return found.result, busError(err)
}

func (o odinLink) SetSyncFolder(path string) (bool, *dbus.Error) {
	return true, busError(o.d.sharing.setFolder(path))
}

func (o odinLink) GetSyncFolder() (string, *dbus.Error) { return busText(o.d.status().Folder), nil }

func (o odinLink) GetSyncStatus() (enabled bool, pending uint32, moved uint64, last string, _ *dbus.Error) {
	status := o.d.status()
	for _, t := range status.Transfers {
		pending += uint32(t.Pending)
	}
	if last = "never"; !status.LastMoved.IsZero() {
		last = status.LastMoved.Format(time.RFC3339)
	}
	return status.Enabled, pending, status.Moved, last, nil
}

func (o odinLink) SetSyncEnabled(enabled bool) *dbus.Error {
	return o.d.properties.Set(bus.Name, "SyncEnabled", dbus.MakeVariant(enabled))
}

func (o odinLink) ListFiles(path string) (string, *dbus.Error) {
	return asJSON(o.d.sharing.list("", path))
}

func (o odinLink) FetchFile(path string) (bool, *dbus.Error) {
	_, err := o.d.sharing.move("", path, false)
	return true, busError(err)
}

func (o odinLink) TransferFile(path string) (bool, *dbus.Error) {
	_, err := o.d.sharing.move("", path, true)
	return true, busError(err)
}

func (o odinLink) RemoveLocalCopy(path string) (bool, *dbus.Error) {
	return true, busError(o.d.sharing.remove("", path, false))
}

func (o odinLink) RemoveFromPeer(path string) (bool, *dbus.Error) {
	return true, busError(o.d.sharing.remove("", path, true))
}

func (o odinLink) GetRcclStats() (string, *dbus.Error) { return asJSON(readRcclStats()) }

func (o odinLink) GetVersion() (string, *dbus.Error) { return o.d.Version, nil }

func (o odinLink) GetRecentLogs(count uint32) (string, *dbus.Error) {
	return busText(o.d.logLines.recent(count)), nil
}

func (o odinLink) GetLocalSystemInfo() ([]sysinfo.CPU, uint32, uint32, []sysinfo.GPU, *dbus.Error) {
	return systemAnswer(sysinfo.Read(o.d.root()))
}

func (o odinLink) GetPeerSystemInfo(index int32) ([]sysinfo.CPU, uint32, uint32, []sysinfo.GPU, *dbus.Error) {
	return systemAnswer(o.peerSystem(index))
}

func (o odinLink) peerSystem(index int32) (sysinfo.System, error) {
	d, err := o.d.cables.find(index)
	if err != nil {
		return sysinfo.System{}, err
	}
	if d.Loopback {
		return sysinfo.Read(o.d.root())
	}
	client, err := o.d.sharing.client(peerName(d))
	if err != nil {
		return sysinfo.System{}, err
	}
	ctx, cancel := context.WithTimeout(o.d.ctx, patience)
	defer cancel()
	return client.System(ctx)
}

func systemAnswer(s sysinfo.System, err error) ([]sysinfo.CPU, uint32, uint32, []sysinfo.GPU, *dbus.Error) {
	for i, cpu := range s.CPUs {
		s.CPUs[i].Model = device.Printable(cpu.Model)
	}
	for i, gpu := range s.GPUs {
		s.GPUs[i].Name = device.Printable(gpu.Name)
	}
	return s.CPUs, s.TotalMB, s.FreeMB, s.GPUs, busError(err)
}

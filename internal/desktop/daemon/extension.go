package daemon

import "github.com/godbus/dbus/v5"

// extension has the methods of bus.Extension. An empty host is the one that was paired first.
type extension struct{ d *daemon }

func (e extension) GetStatus() (string, *dbus.Error) { return toJSON(e.d.status()), nil }

func (e extension) Pair(host, key string) *dbus.Error { return busError(e.d.sharing.pair(host, key)) }

func (e extension) Unpair(host string) *dbus.Error { return busError(e.d.sharing.unpair(host)) }

func (e extension) List(host, path string) (string, *dbus.Error) {
	return asJSON(e.d.sharing.list(host, path))
}

func (e extension) Fetch(host, path string) (string, *dbus.Error) {
	return asJSON(e.d.sharing.move(host, path, false))
}

func (e extension) Push(host, path string) (string, *dbus.Error) {
	return asJSON(e.d.sharing.move(host, path, true))
}

func (e extension) Remove(host, path string, there bool) *dbus.Error {
	return busError(e.d.sharing.remove(host, path, there))
}

func (e extension) Cancel() (uint32, *dbus.Error) {
	e.d.sharing.mu.Lock()
	defer e.d.sharing.mu.Unlock()
	return e.d.sharing.cancel(""), nil
}

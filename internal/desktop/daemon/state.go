package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/folder"
	"odl/internal/statefile"
)

const (
	stateVersion = 1
	stateFile    = "state.json"
	keyFile      = "key.pem"
)

// state is what the daemon keeps between runs.
type state struct {
	Paired []bus.Pairing `json:"paired"`
	// Orders are the transfers that have not ended.
	Orders    []order   `json:"transfers"`
	LastMoved time.Time `json:"last_moved,omitzero"`
}

// order is a transfer that the user has asked for.
type order struct {
	Folder string      `json:"folder"`
	Host   string      `json:"host"`
	Path   folder.Path `json:"path"`
	Push   bool        `json:"push"`
}

// lockStateDir makes the directory of the state, and holds it until the process ends.
func lockStateDir() (string, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local/state")), "odl_tb5")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		return "", errors.New("the daemon is running already; `odl_tb5_daemon status` shows it")
	}
	if err != nil {
		return "", fmt.Errorf("locking %s: %w", dir, err)
	}
	return dir, nil
}

func loadState(dir string) (s state, err error) {
	err = statefile.Load(filepath.Join(dir, stateFile), stateVersion, &s)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	return s, err
}

func (s state) store(dir string) error {
	return statefile.Store(filepath.Join(dir, stateFile), stateVersion, s)
}

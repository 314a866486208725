package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/config"
	"odl/internal/desktop/folder"
	"odl/internal/desktop/peer"
	"odl/internal/desktop/sysinfo"
)

// sharing is the folder with its settings. pairing.go, transfers.go and files.go hold its other methods.
type sharing struct {
	*daemon
	configPath, stateDir string
	identity             peer.Identity
	server               peer.Server
	moved                atomic.Uint64

	mu      sync.Mutex
	dir     string
	enabled bool
	// paired is in the order of pairing.
	paired    []*peer.Client
	transfers []*transfer
	// unresumed holds the last run's transfers until resume.
	unresumed []order
	lastMoved time.Time
	failure   string
}

func (s *sharing) load(configPath string, settings config.Config) (err error) {
	if s.stateDir, err = lockStateDir(); err != nil {
		return err
	}
	stored, err := loadState(s.stateDir)
	if err != nil {
		return err
	}
	if s.identity, err = peer.LoadIdentity(filepath.Join(s.stateDir, keyFile)); err != nil {
		return err
	}
	s.configPath, s.dir, s.enabled = configPath, settings.Folder, settings.Enabled
	s.unresumed, s.lastMoved = stored.Orders, stored.LastMoved
	for _, pairing := range stored.Paired {
		s.paired = append(s.paired, s.newClient(pairing.Host, peer.Key(pairing.Key)))
	}
	s.server.Identity, s.server.Paired, s.server.Folder = s.identity, s.holderOf, s.folder
	s.server.System = func() (sysinfo.System, error) { return sysinfo.Read(s.root()) }
	if !s.enabled {
		return nil
	}
	if err := s.prepare(s.dir); err != nil {
		s.enabled, s.failure = false, "the folder is not shared: "+messageOf(err)
		s.log.Warn(s.failure)
	}
	return nil
}

// store saves the state. The caller holds the lock.
func (s *sharing) store() error {
	now := state{Paired: s.pairings(), LastMoved: s.lastMoved}
	for _, t := range s.transfers {
		now.Orders = append(now.Orders, t.order)
	}
	return now.store(s.stateDir)
}

// prepare makes a directory, and refuses one that would give other hosts our key or our settings.
func (s *sharing) prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	shared, err := os.Stat(dir)
	if err != nil {
		return err
	}
	for _, private := range []string{s.stateDir, filepath.Dir(s.configPath)} {
		if isWithin(private, shared) {
			return folder.InvalidPath.Errorf("%q holds %s, which other hosts must not reach: choose a folder of its own", dir, private)
		}
	}
	if err := (&folder.Folder{Dir: dir}).Prune(context.Background()); err != nil {
		s.log.Warnf("removing old unfinished files: %s", messageOf(err))
	}
	return nil
}

// isWithin reports whether a path, which need not exist, is in a directory or leads through it.
func isWithin(path string, dir os.FileInfo) bool {
	if info, _ := os.Stat(path); os.SameFile(info, dir) {
		return true
	}
	if target, err := filepath.EvalSymlinks(path); err == nil && target != path && isWithin(target, dir) {
		return true
	}
	return filepath.Dir(path) != path && isWithin(filepath.Dir(path), dir)
}

func (s *sharing) setFolder(text string) error {
	dir, err := config.ExpandFolder(text)
	if err != nil {
		return folder.InvalidPath.Errorf("%v", err)
	}
	if err := s.prepare(dir); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.change(dir, s.enabled)
}

// setEnabled is reached only through the property, so that clients hear of each change.
func (s *sharing) setEnabled(enabled bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !enabled {
		// Sharing stops even if the disk is too full to record that.
		s.withdraw(s.dir, false)
	} else if err := s.prepare(s.dir); err != nil {
		return err
	}
	return s.change(s.dir, enabled)
}

func (s *sharing) change(dir string, enabled bool) error {
	if err := config.Save(s.configPath, dir, enabled); err != nil {
		return err
	}
	s.withdraw(dir, enabled)
	return nil
}

// withdraw takes on new settings, and ends all that the old ones allowed.
func (s *sharing) withdraw(dir string, enabled bool) {
	if dir == s.dir && enabled == s.enabled {
		return
	}
	s.dir, s.enabled, s.failure = dir, enabled, ""
	s.log.Infof("the folder is %q, and sharing is %s", dir, map[bool]string{true: "on", false: "off"}[enabled])
	s.cancel("")
	s.server.Disconnect()
}

// folder returns the shared folder, or fails while sharing is off.
func (s *sharing) folder() (*folder.Folder, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.enabled {
		return nil, folder.Unavailable.Errorf("no folder is shared; `odl_tb5_daemon share` switches it on")
	}
	return s.folderAt(s.dir), nil
}

func (s *sharing) folderAt(dir string) *folder.Folder {
	return &folder.Folder{Dir: dir, Moved: &s.moved, Arrived: s.announcer("fetched")}
}

// announcer returns the function that tells of each file that has crossed in one direction.
func (s *sharing) announcer(direction string) func(folder.Entry, folder.Path) {
	return func(file folder.Entry, as folder.Path) {
		s.mu.Lock()
		s.lastMoved = time.Now().Truncate(time.Second)
		s.mu.Unlock()
		s.emit(bus.Name+".SyncFileTransferred", busText(string(as)), direction, uint64(file.Size))
		if as != file.Path {
			resolution := fmt.Sprintf("kept both; the one that arrived is %s", as)
			s.log.Warnf("conflict at %q: kept both; the one that arrived is %q", file.Path, as)
			s.emit(bus.Name+".SyncConflict", busText(string(file.Path)), busText(resolution))
		}
	}
}

func (s *sharing) describe(status *bus.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	status.Key, status.Paired, status.Folder, status.Enabled = string(s.identity.Key()), s.pairings(), s.dir, s.enabled
	status.Moved, status.LastMoved, status.Failure = s.moved.Load(), s.lastMoved, s.failure
	for _, t := range s.transfers {
		status.Transfers = append(status.Transfers, bus.Transfer{
			Host: t.Host, Path: string(t.Path), Push: t.Push, Pending: max(t.Pending.Load(), 1), Waiting: messageOf(t.Waiting()),
		})
	}
}

// locate returns the folder, and a path in it. An absolute path may begin with the folder's own.
func (s *sharing) locate(text string) (*folder.Folder, folder.Path, error) {
	shared, err := s.folder()
	if err != nil {
		return nil, "", err
	}
	if rest, ok := strings.CutPrefix(text+"/", shared.Dir+"/"); ok {
		text = rest
	}
	p, err := folder.ParsePath(text)
	return shared, p, err
}

// Package folder is the shared folder on disk, and the copying of files between two of them.
//
// A file is never written in place and never replaced. It grows as a part in partsDir, is checked,
// and then takes a name that is free. Links are not followed, and every access goes through os.Root,
// so a link that appears meanwhile cannot lead out either.
package folder

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Kind is what an Entry is.
type Kind string

// The kinds. Other covers links, pipes, sockets and devices, which are not shared.
const (
	File      Kind = "file"
	Directory Kind = "directory"
	Other     Kind = "other"
)

// Entry describes one version of a file, or a directory.
type Entry struct {
	Path Path  `json:"path"`
	Kind Kind  `json:"kind"`
	Size int64 `json:"size"`
	// Modified is in nanoseconds since 1970.
	Modified    int64       `json:"modified"`
	Permissions fs.FileMode `json:"permissions"`
}

// Side is one end of a transfer: this host's Folder, or another host's.
type Side interface {
	Stat(context.Context, Path) (Entry, error)
	List(context.Context, Path) ([]Entry, error)
	Sum(context.Context, Entry) (string, error)
	Send(ctx context.Context, file Entry, offset int64) (io.ReadCloser, error)
	Prepare(context.Context, Entry) (Holding, error)
	Receive(ctx context.Context, file Entry, offset int64, from io.Reader) (Path, error)
}

// Folder is a directory of this host. It keeps nothing open between calls, so its disk can be unmounted.
type Folder struct {
	Dir string
	// Moved counts the bytes of files as they are sent and received.
	Moved *atomic.Uint64
	// Arrived is called for each file that has been stored. After a conflict, as is not file.Path.
	Arrived func(file Entry, as Path)
}

// open returns the folder, once it has seen that only real directories lead to p.
func (f *Folder) open(p Path) (*os.Root, error) {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return nil, err
	}
	at := Top
	for name := range strings.SplitSeq(string(p.Dir()), "/") {
		at = at.join(name)
		if _, err := statKind(root, at, Directory); err != nil {
			return nil, errors.Join(err, root.Close())
		}
	}
	return root, nil
}

func describe(p Path, info fs.FileInfo) Entry {
	entry := Entry{Path: p, Kind: Other, Modified: info.ModTime().UnixNano(), Permissions: info.Mode().Perm()}
	switch {
	case info.IsDir():
		entry.Kind = Directory
	case info.Mode().IsRegular():
		entry.Kind, entry.Size = File, info.Size()
	}
	return entry
}

func stat(root *os.Root, p Path) (Entry, error) {
	info, err := root.Lstat(string(p))
	if errors.Is(err, fs.ErrNotExist) {
		return Entry{}, NotFound.Errorf("%q is not in the shared folder", p)
	}
	if err != nil {
		return Entry{}, err
	}
	return describe(p, info), nil
}

func statKind(root *os.Root, p Path, kind Kind) (Entry, error) {
	entry, err := stat(root, p)
	if err != nil {
		return Entry{}, err
	}
	return entry, entry.mustBe(kind)
}

func (e Entry) mustBe(kind Kind) error {
	switch e.Kind {
	case kind:
		return nil
	case File, Directory:
		return InvalidPath.Errorf("%q is a %s, not a %s", e.Path, e.Kind, kind)
	}
	return InvalidPath.Errorf("%q is a link or a special file, and those are not shared", e.Path)
}

// Stat describes what is at p.
func (f *Folder) Stat(_ context.Context, p Path) (Entry, error) {
	root, err := f.open(p)
	if err != nil {
		return Entry{}, err
	}
	defer root.Close()
	return stat(root, p)
}

// List returns what a directory holds, in the order of the names.
func (f *Folder) List(_ context.Context, p Path) ([]Entry, error) {
	root, err := f.open(p)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if _, err := statKind(root, p, Directory); err != nil {
		return nil, err
	}
	dir, err := openDirectory(root, p)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	var entries []Entry
	for _, name := range slices.DeleteFunc(names, isPartsDir) {
		entry, err := stat(root, p.join(name))
		if CauseOf(err) == NotFound {
			continue
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func openDirectory(root *os.Root, p Path) (*os.File, error) {
	return root.OpenFile(string(p), os.O_RDONLY|unix.O_DIRECTORY, 0)
}

// openFile opens a file if it is still as described.
func openFile(root *os.Root, file Entry) (*os.File, error) {
	if _, err := statKind(root, file.Path, File); err != nil {
		return nil, err
	}
	// O_NONBLOCK keeps a pipe that has just taken the file's place from holding us up.
	opened, err := root.OpenFile(string(file.Path), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if err := checkUnchanged(opened, file); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, nil
}

func checkUnchanged(opened *os.File, file Entry) error {
	info, err := opened.Stat()
	if err == nil && describe(file.Path, info) != file {
		return Changed.Errorf("%q changed while it was being read", file.Path)
	}
	return err
}

// Sum returns a file's SHA-256. The file is then on disk, since the caller may remove the other copy.
func (f *Folder) Sum(ctx context.Context, file Entry) (string, error) {
	root, err := f.open(file.Path)
	if err != nil {
		return "", err
	}
	defer root.Close()
	return sum(ctx, root, file)
}

func sum(ctx context.Context, root *os.Root, file Entry) (string, error) {
	opened, err := openFile(root, file)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	dir, err := openDirectory(root, file.Path.Dir())
	if err != nil {
		return "", err
	}
	defer dir.Close()
	hash := sha256.New()
	if err := copyExactly(ctx, hash, opened, file, file.Size); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), errors.Join(checkUnchanged(opened, file), opened.Sync(), dir.Sync())
}

// rename moves a file to a name that is free. Otherwise its error wraps fs.ErrExist.
func rename(root *os.Root, from, to Path) error {
	source, err := openDirectory(root, from.Dir())
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := openDirectory(root, to.Dir())
	if err != nil {
		return err
	}
	defer target.Close()
	if err := unix.Renameat2(int(source.Fd()), from.base(), int(target.Fd()), to.base(), unix.RENAME_NOREPLACE); err != nil {
		return &os.PathError{Op: "renaming to", Path: string(to), Err: err}
	}
	return nil
}

package folder

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/docker/go-units"
	"golang.org/x/sys/unix"
)

const (
	// partsDir holds unfinished files. It is inside the folder, so that a rename can finish them.
	partsDir = ".odl-parts"
	// partVersion begins a part's name. A part of version 1 holds the start of its file and nothing else.
	partVersion  = "v1-"
	partLifetime = 7 * 24 * time.Hour
)

// Holding is what a receiver already has of a file.
type Holding struct {
	// Sum is that of a file with the same path and size, if there is one.
	Sum string `json:"sum,omitempty"`
	// Offset is the length of the part that an earlier attempt left.
	Offset int64 `json:"offset"`
}

func partOf(file Entry) Path {
	id := sha256.Sum256(fmt.Appendf(nil, "%d %d %s", file.Size, file.Modified, file.Path))
	return Path(fmt.Sprintf("%s/%s%x", partsDir, partVersion, id[:16]))
}

// Prepare makes a directory, or says how much of a file need not be sent.
func (f *Folder) Prepare(ctx context.Context, entry Entry) (Holding, error) {
	root, err := f.open(entry.Path)
	if err != nil {
		return Holding{}, err
	}
	defer root.Close()
	if entry.Kind == Directory {
		return Holding{}, makeDirectory(root, entry.Path, entry.Permissions)
	}
	var holding Holding
	if part, err := statKind(root, partOf(entry), File); err == nil {
		holding.Offset = min(part.Size, entry.Size)
	}
	if have, err := statKind(root, entry.Path, File); err == nil && have.Size == entry.Size {
		holding.Sum, err = sum(ctx, root, have)
		return holding, err
	}
	return holding, checkSpace(root, entry, holding.Offset)
}

func makeDirectory(root *os.Root, p Path, permissions fs.FileMode) error {
	err := root.Mkdir(string(p), permissions.Perm()|0o700)
	if errors.Is(err, fs.ErrExist) {
		_, err = statKind(root, p, Directory)
	}
	return err
}

// checkSpace refuses a file that cannot fit, before it has filled the disk for other programs.
func checkSpace(root *os.Root, file Entry, offset int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(root.Name(), &disk); err != nil {
		return &os.PathError{Op: "statfs", Path: root.Name(), Err: err}
	}
	needed, free := float64(file.Size-offset), float64(disk.Bavail)*float64(disk.Bsize)
	if disk.Blocks > 0 && needed > free {
		return NoSpace.Errorf("no space for %q: it needs %s, and %s is free", file.Path, units.BytesSize(needed), units.BytesSize(free))
	}
	return nil
}

// Receive stores what Send gives, and returns the file's path, which differs from file.Path after a conflict.
func (f *Folder) Receive(ctx context.Context, file Entry, offset int64, from io.Reader) (Path, error) {
	if err := errors.Join(file.mustBe(File), checkOffset(file, offset)); err != nil {
		return "", err
	}
	if file.Path == Top {
		return "", InvalidPath.Errorf("a file needs a name")
	}
	root, err := f.open(file.Path)
	if err != nil {
		return "", err
	}
	defer root.Close()
	part, err := openPart(root, file, offset)
	if err != nil {
		return "", err
	}
	defer part.Close()

	var as Path
	if err = f.fill(ctx, part, file, offset, from); err == nil {
		as, err = place(ctx, root, file)
	}
	if err == nil {
		f.Arrived(file, as)
	} else if CauseOf(err) != Interrupted {
		_ = root.Remove(string(partOf(file))) // Prune is the second chance
	}
	return as, err
}

// openPart returns the first offset bytes of a file's part, locked against other transfers of that file.
func openPart(root *os.Root, file Entry, offset int64) (*os.File, error) {
	if err := makeDirectory(root, partsDir, 0o700); err != nil {
		return nil, err
	}
	name := string(partOf(file))
	part, err := root.OpenFile(name, os.O_RDWR|os.O_CREATE, file.Permissions.Perm()|0o600)
	if err != nil {
		return nil, err
	}
	err = unix.Flock(int(part.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	// The last holder of the lock may have finished the part, which is then the user's file.
	opened, _ := part.Stat()
	named, _ := root.Lstat(name)
	if errors.Is(err, unix.EWOULDBLOCK) || !os.SameFile(opened, named) || opened.Size() < offset {
		err = Interrupted.Errorf("another transfer is writing %q", file.Path)
	}
	if err == nil && opened.Size() > offset {
		err = part.Truncate(offset)
	}
	if err != nil {
		return nil, errors.Join(err, part.Close())
	}
	return part, nil
}

type counter struct{ *Folder }

func (c counter) Write(data []byte) (int, error) {
	c.Moved.Add(uint64(len(data)))
	return len(data), nil
}

// fill completes a part, checks all of it, and puts it on disk.
func (f *Folder) fill(ctx context.Context, part *os.File, file Entry, offset int64, from io.Reader) error {
	hash := xxhash.New()
	if err := copyExactly(ctx, hash, part, file, offset); err != nil {
		return err
	}
	if err := copyExactly(ctx, io.MultiWriter(part, hash, counter{f}), from, file, file.Size-offset); err != nil {
		return fmt.Errorf("receiving %q: %w", file.Path, err)
	}
	// Asking for a byte too many reads to the end, so that the connection can be used again.
	check, err := io.ReadAll(io.LimitReader(from, int64(hash.Size())+1))
	if err != nil {
		return err
	}
	if !bytes.Equal(check, hash.Sum(nil)) {
		return Changed.Errorf("%q failed its check", file.Path)
	}
	return part.Sync()
}

// place gives a whole part the first name that is free, or drops it at one that has the same bytes.
func place(ctx context.Context, root *os.Root, file Entry) (Path, error) {
	part, modified := partOf(file), time.Unix(0, file.Modified)
	if err := root.Chtimes(string(part), time.Time{}, modified); err != nil {
		return "", err
	}
	remark := modified.UTC().Format("conflict 2006-01-02 15.04.05")
	for attempt, name := 1, file.Path; ; attempt++ {
		if err := rename(root, part, name); !errors.Is(err, fs.ErrExist) {
			return name, err
		}
		if sameBytes(ctx, root, part, name) {
			return name, root.Remove(string(part))
		}
		name = file.Path.marked(remark)
		if attempt > 1 {
			name = file.Path.marked(fmt.Sprintf("%s, %d", remark, attempt))
		}
	}
}

// sameBytes takes a file that cannot be read for a different one, so that both are kept.
func sameBytes(ctx context.Context, root *os.Root, a, b Path) bool {
	first, errFirst := statKind(root, a, File)
	second, errSecond := statKind(root, b, File)
	if errFirst != nil || errSecond != nil || first.Size != second.Size {
		return false
	}
	firstSum, errFirst := sum(ctx, root, first)
	secondSum, errSecond := sum(ctx, root, second)
	return errFirst == nil && errSecond == nil && firstSum == secondSum
}

// Prune removes the parts that no transfer has added to for a week.
func (f *Folder) Prune(ctx context.Context) error {
	parts, err := f.List(ctx, partsDir)
	if CauseOf(err) == NotFound {
		return nil
	}
	if err != nil {
		return err
	}
	root, err := f.open(partsDir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, part := range parts {
		if strings.HasPrefix(part.Path.base(), partVersion) && time.Since(time.Unix(0, part.Modified)) > partLifetime {
			err = errors.Join(err, root.Remove(string(part.Path)))
		}
	}
	return err
}

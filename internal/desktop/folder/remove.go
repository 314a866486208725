package folder

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// Remove deletes a file, provided that keeper has the same bytes at the same path.
func (f *Folder) Remove(ctx context.Context, p Path, keeper Side) error {
	root, err := f.open(p)
	if err != nil {
		return err
	}
	defer root.Close()
	ours, err := statKind(root, p, File)
	if err != nil {
		return err
	}
	theirs, err := findCopy(ctx, root, ours, keeper)
	if err != nil {
		return err
	}

	// The file steps aside before the last look at the keeper's. So if the keeper is removing its own
	// copy too, or shares this very directory, that look finds nothing. A crash leaves the file in sight.
	aside := ours
	aside.Path = p.marked("being removed")
	if err := rename(root, p, aside.Path); err != nil {
		return err
	}
	oursNow, errOurs := stat(root, aside.Path)
	theirsNow, errTheirs := keeper.Stat(ctx, p)
	if oursNow == aside && theirsNow == theirs {
		return root.Remove(string(aside.Path))
	}
	if err := rename(root, aside.Path, p); err != nil {
		return fmt.Errorf("%q is kept as %q: %w", p, aside.Path, err)
	}
	return errors.Join(OnlyCopy.Errorf("%q is kept: it may be the only copy", p), errOurs, errTheirs)
}

// findCopy returns the keeper's copy of a file.
func findCopy(ctx context.Context, root *os.Root, ours Entry, keeper Side) (Entry, error) {
	differs := OnlyCopy.Errorf("%q is kept: it is the only copy of this version", ours.Path)
	theirs, err := keeper.Stat(ctx, ours.Path)
	if CauseOf(err) == NotFound || err == nil && (theirs.Kind != File || theirs.Size != ours.Size) {
		return Entry{}, differs
	}
	if err != nil {
		return Entry{}, err
	}
	theirSum, err := keeper.Sum(ctx, theirs)
	if err != nil {
		return Entry{}, err
	}
	ourSum, err := sum(ctx, root, ours)
	if err == nil && ourSum != theirSum {
		err = differs
	}
	return theirs, err
}

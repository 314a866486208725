package folder

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sync/errgroup"
)

const (
	// Parallel is how many files a transfer moves at once, which hides round trips and waits for the disk.
	Parallel = 8
	// attempts is how often a file is tried that keeps changing, or failing its check.
	attempts                 = 3
	firstPause, longestPause = 50 * time.Millisecond, 2 * time.Second
)

// Summary is what a transfer has done.
type Summary struct {
	// Copied and Bytes count the files that crossed, of which Conflicts took another name.
	Copied    int   `json:"copied"`
	Bytes     int64 `json:"bytes"`
	Conflicts int   `json:"conflicts"`
	// Present counts the files that were there already, and Skipped the links and special files.
	Present int `json:"present"`
	Skipped int `json:"skipped"`
}

func (s Summary) String() string {
	text := fmt.Sprintf("%d copied (%s)", s.Copied, units.BytesSize(float64(s.Bytes)))
	add := func(count int, what string) {
		if count > 0 {
			text += fmt.Sprintf(", %d %s", count, what)
		}
	}
	add(s.Conflicts, "kept beside another version")
	add(s.Present, "there already")
	add(s.Skipped, "left out as a link or a special file")
	return text
}

// Transfer copies a file, or a directory with all that it holds. It waits out interruptions, and
// goes on from where it stopped. So does a new Transfer of the same path.
type Transfer struct {
	From, To Side
	// Copied, unless nil, is called for each file that has crossed.
	Copied func(file Entry, as Path)
	// Pending counts the files that are known and not yet done.
	Pending atomic.Int64

	files errgroup.Group
	abort context.CancelCauseFunc

	mu       sync.Mutex
	summary  Summary
	waiting  error
	failure  error
	failures int
}

// Waiting returns the interruption that the transfer is waiting out, or nil.
func (t *Transfer) Waiting() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waiting
}

// Run copies p. A file that fails does not stop the others; the error is that of the first.
func (t *Transfer) Run(ctx context.Context, p Path) (Summary, error) {
	ctx, t.abort = context.WithCancelCause(ctx)
	defer t.abort(nil)
	t.files.SetLimit(Parallel)
	entry, err := t.lead(ctx, p)
	if err == nil && entry.Kind != Directory {
		err = entry.mustBe(File)
	}
	if err != nil {
		return Summary{}, err
	}
	t.visit(ctx, []Entry{entry})
	_ = t.files.Wait() // failures are in t.failure
	if ctx.Err() != nil {
		return t.summary, context.Cause(ctx)
	}
	if t.failures > 1 {
		return t.summary, fmt.Errorf("%w; %d more failed too, and %d arrived", t.failure, t.failures-1, t.summary.Copied)
	}
	return t.summary, t.failure
}

// lead describes p, and makes the directories that lead to it.
func (t *Transfer) lead(ctx context.Context, p Path) (entry Entry, err error) {
	err = t.persist(ctx, func() (err error) {
		entry, err = t.From.Stat(ctx, p)
		return err
	})
	if err != nil || p.Dir() == Top {
		return entry, err
	}
	dir, err := t.lead(ctx, p.Dir())
	if err != nil {
		return entry, err
	}
	return entry, t.persist(ctx, func() error {
		_, err := t.To.Prepare(ctx, dir)
		return err
	})
}

func (t *Transfer) visit(ctx context.Context, entries []Entry) {
	for _, entry := range entries {
		if entry.Kind == File {
			t.Pending.Add(1)
		}
	}
	for _, entry := range entries {
		if ctx.Err() != nil {
			return
		}
		switch entry.Kind {
		case File:
			t.files.Go(func() error {
				t.note(t.copyFile(ctx, entry))
				t.Pending.Add(-1)
				return nil
			})
		case Directory:
			var inside []Entry
			t.note(t.persist(ctx, func() (err error) {
				if _, err = t.To.Prepare(ctx, entry); err == nil {
					inside, err = t.From.List(ctx, entry.Path)
				}
				return err
			}))
			t.visit(ctx, inside)
		default:
			t.locked(func() { t.summary.Skipped++ })
		}
	}
}

func (t *Transfer) copyFile(ctx context.Context, file Entry) (err error) {
	for attempt := range attempts {
		err = t.persist(ctx, func() error {
			if attempt > 0 {
				now, err := t.From.Stat(ctx, file.Path)
				if err != nil {
					return err
				}
				file = now
			}
			return t.tryFile(ctx, file)
		})
		if CauseOf(err) != Changed {
			break
		}
	}
	return err
}

func (t *Transfer) tryFile(ctx context.Context, file Entry) error {
	holding, err := t.To.Prepare(ctx, file)
	if err != nil {
		return err
	}
	if holding.Sum != "" {
		sum, err := t.From.Sum(ctx, file)
		if err != nil {
			return err
		}
		if sum == holding.Sum {
			t.locked(func() { t.summary.Present++ })
			return nil
		}
	}
	data, err := t.From.Send(ctx, file, holding.Offset)
	if err != nil {
		return err
	}
	defer data.Close()
	t.locked(func() { t.waiting = nil }) // both sides have answered
	as, err := t.To.Receive(ctx, file, holding.Offset, data)
	if err != nil {
		return err
	}
	t.locked(func() {
		t.summary.Copied++
		t.summary.Bytes += file.Size
		if as != file.Path {
			t.summary.Conflicts++
		}
	})
	if t.Copied != nil {
		t.Copied(file, as)
	}
	return nil
}

// persist repeats a step for as long as it is interrupted.
func (t *Transfer) persist(ctx context.Context, step func() error) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := step()
		if CauseOf(err) != Interrupted {
			t.locked(func() { t.waiting = nil })
			return err
		}
		t.locked(func() { t.waiting = err })
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// note records a failure. One that every other file would meet too ends the transfer.
func (t *Transfer) note(err error) {
	if err == nil {
		return
	}
	if CauseOf(err) == Unavailable {
		t.abort(err)
	}
	t.locked(func() {
		t.failure = cmp.Or(t.failure, err)
		t.failures++
	})
}

func (t *Transfer) locked(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
}

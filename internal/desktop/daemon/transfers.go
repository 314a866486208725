package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"odl/internal/desktop/folder"
	"odl/internal/desktop/peer"
)

// transfer is an order that is being carried out. It is in the stored state until it ends.
type transfer struct {
	order
	folder.Transfer
	cancel context.CancelCauseFunc

	// summary and err are valid once done is closed.
	done    chan struct{}
	summary folder.Summary
	err     error
}

// move fetches or pushes a path, and waits for the end. The host must answer at the start; after
// that, the transfer waits out any interruption.
func (s *sharing) move(host, path string, push bool) (folder.Summary, error) {
	shared, p, err := s.locate(path)
	if err != nil {
		return folder.Summary{}, err
	}
	client, err := s.client(host)
	if err != nil {
		return folder.Summary{}, err
	}
	if err := s.greet(client); err != nil {
		return folder.Summary{}, err
	}
	s.mu.Lock()
	t := s.begin(order{Folder: shared.Dir, Host: client.Host, Path: p, Push: push})
	s.storeOrWarn()
	s.mu.Unlock()
	if t == nil {
		return folder.Summary{}, errCancelled
	}
	<-t.done
	return t.summary, t.err
}

// resume starts the transfers that the last run left.
func (s *sharing) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.unresumed {
		if s.begin(o) != nil {
			s.log.Infof("resuming the transfer of %q with %s", o.Path, o.Host)
		}
	}
}

// begin starts a transfer, or returns nil if the settings no longer allow it. The caller holds the lock.
func (s *sharing) begin(o order) *transfer {
	at := slices.IndexFunc(s.paired, func(c *peer.Client) bool { return c.Host == o.Host })
	if at < 0 || !s.enabled || s.dir != o.Folder {
		return nil
	}
	ctx, cancel := context.WithCancelCause(s.ctx)
	t := &transfer{order: o, cancel: cancel, done: make(chan struct{})}
	t.From, t.To = s.paired[at], s.folderAt(o.Folder)
	if o.Push {
		t.From, t.To, t.Copied = t.To, t.From, s.announcer("transferred")
	}
	earlier := slices.Clone(s.transfers)
	s.transfers = append(s.transfers, t)
	s.work.Go(func() {
		defer close(t.done)
		defer cancel(nil)
		for _, other := range earlier {
			if other.order == o {
				<-other.done // the two would only compete for the same parts
			}
		}
		t.summary, t.err = t.Run(ctx, o.Path)
		s.end(t)
	})
	return t
}

func (s *sharing) end(t *transfer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.err != nil && s.ctx.Err() != nil {
		t.err = folder.Unavailable.Errorf("the daemon is stopping, and resumes the transfer when it next starts")
		return
	}
	s.transfers = slices.DeleteFunc(s.transfers, func(other *transfer) bool { return other == t })
	s.storeOrWarn()
	switch s.failure = ""; {
	case t.err == nil:
		s.log.Infof("the transfer of %q with %s is done: %v", t.Path, t.Host, t.summary)
	case !errors.Is(t.err, errCancelled):
		s.failure = fmt.Sprintf("the transfer of %q with %s failed: %s", t.Path, t.Host, messageOf(t.err))
		s.log.Warn(s.failure)
	}
}

// storeOrWarn lets a transfer run on a full disk, since pushing files away is how the user frees it.
func (s *sharing) storeOrWarn() {
	if err := s.store(); err != nil {
		s.log.Warnf("transfers will not outlast a restart: %v", err)
	}
}

// cancel ends the transfers with a host, or for "" with all, and counts them. The caller holds the lock.
func (s *sharing) cancel(host string) (count uint32) {
	for _, t := range s.transfers {
		if host == "" || t.Host == host {
			t.cancel(errCancelled)
			count++
		}
	}
	return count
}

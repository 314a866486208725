package daemon

import (
	"context"
	"maps"
	"slices"
	"time"

	"odl/internal/desktop/bus"
	"odl/internal/desktop/folder"
	"odl/internal/desktop/peer"
)

// patience is how long a host may take over a short question. Stock D-Bus clients give up after 25 s.
const patience = 20 * time.Second

// greet checks that a host is there, and shares a folder with us.
func (s *sharing) greet(client *peer.Client) error {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	_, err := client.Stat(ctx, folder.Top)
	return err
}

// list merges a directory here with the same one on a host. With no host paired it lists ours.
func (s *sharing) list(host, path string) ([]bus.File, error) {
	shared, p, err := s.locate(path)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	ours, errOurs := shared.List(ctx, p)
	if errOurs != nil && folder.CauseOf(errOurs) != folder.NotFound {
		return nil, errOurs
	}
	var theirs []folder.Entry
	errTheirs := errOurs
	if client, err := s.client(host); err == nil {
		theirs, errTheirs = client.List(ctx, p)
	} else if host != "" {
		return nil, err
	}
	if errTheirs != nil && (errOurs != nil || folder.CauseOf(errTheirs) != folder.NotFound) {
		return nil, errTheirs
	}

	byPath := map[folder.Path]bus.File{}
	add := func(entries []folder.Entry, side string) {
		for _, e := range entries {
			file := bus.File{Path: string(e.Path), Location: side, IsDir: e.Kind == folder.Directory, Size: e.Size, Modified: e.Modified}
			if _, seen := byPath[e.Path]; seen {
				file.Location = "both"
			}
			if e.Kind != folder.Other {
				byPath[e.Path] = file
			}
		}
	}
	add(theirs, "remote")
	add(ours, "local")
	files := []bus.File{}
	for _, p := range slices.Sorted(maps.Keys(byPath)) {
		files = append(files, byPath[p])
	}
	return files, nil
}

// remove deletes our copy of a file, or with there the host's.
func (s *sharing) remove(host, path string, there bool) error {
	shared, p, err := s.locate(path)
	if err != nil {
		return err
	}
	client, err := s.client(host)
	if err != nil {
		return err
	}
	if err := s.greet(client); err != nil {
		return err
	}
	if there {
		return client.Remove(s.ctx, p)
	}
	return shared.Remove(s.ctx, p, client)
}

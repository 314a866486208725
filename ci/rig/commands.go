package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"odl/ci/rig/usb4"
)

// serveCommands reads a guest's serial port. Each line is "ID COMMAND ARGUMENT...", and is answered
// in a file named ID, so that any number of the guest's processes can ask at once. The file's first
// line is "ok" or "error". The line "listen" instead says that the guest is ready for its mail.
func (g *guest) serveCommands(serial io.ReadWriter) {
	ended := make(chan struct{})
	var postman sync.WaitGroup
	defer postman.Wait()
	defer close(ended)
	listen := sync.OnceFunc(func() { postman.Go(func() { g.deliverMail(serial, ended) }) })

	for lines := bufio.NewScanner(serial); lines.Scan(); {
		words := strings.Fields(lines.Text())
		switch {
		case slices.Equal(words, []string{"listen"}):
			listen()
		case len(words) >= 2:
			if err := g.rig.answer(words[0], words[1], words[2:]); err != nil {
				log.Printf("answering guest %s: %v", g.name, err)
			}
		}
	}
}

func (g *guest) deliverMail(serial io.Writer, ended <-chan struct{}) {
	for {
		select {
		case line := <-g.mail:
			_, _ = fmt.Fprintln(serial, line)
		case <-ended:
			return
		}
	}
}

func (r *rig) answer(id, name string, arguments []string) error {
	if strings.Contains(id, "/") || !filepath.IsLocal(id) {
		return fmt.Errorf("%q cannot name a reply", id)
	}
	text, err := r.execute(name, arguments)
	reply := "ok\n" + text
	if err != nil {
		reply = fmt.Sprintf("error\n%s: %v", name, err)
	}
	// The guest must never see half of it.
	path := filepath.Join(r.replies, id)
	if err := os.WriteFile(path+".new", []byte(reply+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

type command struct {
	// usage has a word for each argument. One in brackets is optional, and "..." allows more.
	usage string
	run   func(r *rig, arguments []string) (string, error)
}

// silent makes a command that has no answer but success.
func silent(usage string, run func(r *rig, arguments []string) error) command {
	return command{usage, func(r *rig, arguments []string) (string, error) { return "", run(r, arguments) }}
}

// onGuest makes a command whose first argument is a guest.
func onGuest(usage string, run func(g *guest, rest []string) error) command {
	return silent(usage, func(r *rig, arguments []string) error {
		i := slices.IndexFunc(r.guests, func(g *guest) bool { return g.name == arguments[0] })
		if i < 0 {
			return fmt.Errorf("there is no guest %q", arguments[0])
		}
		return run(r.guests[i], arguments[1:])
	})
}

var commands = map[string]command{
	"cables":          silent("[LIST...]", func(r *rig, a []string) error { return r.network.Lay(strings.Join(a, ",")) }),
	"plug":            silent("CABLE", func(r *rig, a []string) error { return r.network.Plug(a[0]) }),
	"unplug":          silent("CABLE", func(r *rig, a []string) error { return r.network.Unplug(a[0]) }),
	"cut":             silent("CABLE", func(r *rig, a []string) error { return r.network.Cut(a[0]) }),
	"announce-unplug": silent("CABLE CONTROLLER", func(r *rig, a []string) error { return r.network.AnnounceUnplug(a[0], a[1]) }),
	"restore":         silent("", func(r *rig, _ []string) error { r.network.Restore(); return nil }),
	"set":             silent("[NAME=VALUE...]", (*rig).set),
	"counters":        {"CONTROLLER|cableN [NAME]", (*rig).counters},
	"watch":           silent("CONTROLLER [PAGE...]", (*rig).watch),
	"guesses":         {"", (*rig).guesses},
	"tell":            onGuest("GUEST WORD...", (*guest).tell),
	"use-iommu":       onGuest("GUEST", (*guest).useIOMMU),
	"expect-reboot":   onGuest("GUEST", func(g *guest, _ []string) error { g.expectReboot(false); return nil }),
	"power-cycle":     onGuest("GUEST", func(g *guest, _ []string) error { g.expectReboot(true); return nil }),
}

func (r *rig) execute(name string, arguments []string) (string, error) {
	c, found := commands[name]
	if !found {
		return "", fmt.Errorf("there is no such command; there are %s", strings.Join(slices.Sorted(maps.Keys(commands)), ", "))
	}
	most := len(strings.Fields(c.usage))
	least := most - strings.Count(c.usage, "[")
	if len(arguments) < least || len(arguments) > most && !strings.Contains(c.usage, "...") {
		return "", fmt.Errorf("usage: %s %s", name, c.usage)
	}
	return c.run(r, arguments)
}

func (r *rig) set(assignments []string) error {
	for _, assignment := range assignments {
		if err := r.network.Set(assignment); err != nil {
			return err
		}
	}
	return nil
}

// watch takes physical page numbers, in decimal.
func (r *rig) watch(arguments []string) error {
	var pages []uint64
	for _, word := range arguments[1:] {
		page, err := strconv.ParseUint(word, 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a page's number", word)
		}
		pages = append(pages, page)
	}
	return r.network.Watch(arguments[0], pages)
}

// counters gives one counter's value, or a line "NAME VALUE" for each.
func (r *rig) counters(arguments []string) (string, error) {
	counters, err := r.network.Counters(arguments[0])
	if err != nil || len(arguments) == 1 {
		return table(counters), err
	}
	value, found := counters[arguments[1]]
	if !found {
		return "", fmt.Errorf("%s has no counter %q", arguments[0], arguments[1])
	}
	return fmt.Sprint(value), nil
}

func (r *rig) guesses([]string) (string, error) { return table(usb4.Guesses()), nil }

func table[V any](values map[string]V) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, fmt.Sprint(name, " ", values[name]))
	}
	return strings.Join(lines, "\n")
}

func (g *guest) tell(words []string) error {
	select {
	case g.mail <- strings.Join(words, " "):
		return nil
	default:
		return errors.New("the guest is not reading its mail")
	}
}

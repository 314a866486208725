package main

import (
	"slices"
	"strings"

	"fyne.io/systray"

	"odl/internal/device"
)

// longestLabel keeps a long path from making the menu wider than the screen.
const longestLabel = 100

// item is a line of the menu. One with no action and nothing inside is only text.
type item struct {
	label             string
	checkbox, checked bool
	act               func()
	inside            []item
}

var separator item

// menu shows items. Lines that keep their places are changed where they are, so an open menu stays open.
type menu struct {
	// clicks takes the actions that the user chooses.
	clicks chan<- func()
	lines  []*line
}

type line struct {
	item
	shown *systray.MenuItem
	below []*line
}

func (m *menu) show(items []item) {
	if !sameShape(m.lines, items) {
		systray.ResetMenu()
		m.lines = m.build(nil, items)
	}
	update(m.lines, items)
}

func sameShape(lines []*line, items []item) bool {
	return slices.EqualFunc(lines, items, func(l *line, i item) bool {
		return (l.label == "") == (i.label == "") && l.checkbox == i.checkbox && (l.act == nil) == (i.act == nil) && sameShape(l.below, i.inside)
	})
}

func (m *menu) build(parent *systray.MenuItem, items []item) (lines []*line) {
	for _, i := range items {
		l := &line{item: i}
		lines = append(lines, l)
		switch {
		case i.label == "":
			systray.AddSeparator()
			continue
		case parent != nil:
			l.shown = parent.AddSubMenuItem(plain(i.label), "")
		case i.checkbox:
			l.shown = systray.AddMenuItemCheckbox(plain(i.label), "", i.checked)
		default:
			l.shown = systray.AddMenuItem(plain(i.label), "")
		}
		l.below = m.build(l.shown, i.inside)
		if i.act != nil {
			go m.forwardClicks(l)
		} else if i.inside == nil {
			l.shown.Disable()
		}
	}
	return lines
}

// forwardClicks ends when the line is removed. The action is looked up on the goroutine that changes it.
func (m *menu) forwardClicks(l *line) {
	for range l.shown.ClickedCh {
		m.clicks <- func() { l.act() }
	}
}

func update(lines []*line, items []item) {
	for at, l := range lines {
		now := items[at]
		if now.label != l.label {
			l.shown.SetTitle(plain(now.label))
		}
		if now.checked && !l.checked {
			l.shown.Check()
		}
		if !now.checked && l.checked {
			l.shown.Uncheck()
		}
		l.item = now
		update(l.below, now.inside)
	}
}

// plain keeps a label to one line, and doubles the underscores, which a menu takes for access keys.
func plain(label string) string {
	letters := []rune(device.Printable(label))
	if len(letters) > longestLabel {
		letters = slices.Concat(letters[:longestLabel/2], []rune("…"), letters[len(letters)-longestLabel/2:])
	}
	return strings.ReplaceAll(string(letters), "_", "__")
}

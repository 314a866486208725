package main

import (
	"context"
	"log"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	notifications = "org.freedesktop.Notifications"
	// patience keeps a stuck notification server from freezing the menu for long.
	patience = 5 * time.Second
)

var escapeMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// notifier shows notifications. Each replaces the last one of its topic, so they cannot pile up.
type notifier struct {
	conn *dbus.Conn
	ids  map[string]uint32
}

func (n notifier) show(topic, title, body string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	server := n.conn.Object(notifications, "/org/freedesktop/Notifications")
	var abilities []string
	err := server.CallWithContext(ctx, notifications+".GetCapabilities", 0).Store(&abilities)
	text, id := body, n.ids[topic]
	if slices.Contains(abilities, "body-markup") {
		text = escapeMarkup.Replace(body)
	}
	if err == nil {
		const usualTime = int32(-1)
		err = server.CallWithContext(ctx, notifications+".Notify", 0,
			"odl", id, "network-wired", title, text, []string{}, map[string]dbus.Variant{}, usualTime).Store(&id)
	}
	if n.ids[topic] = id; err != nil {
		log.Printf("%s: %q could not be shown: %v", title, body, err)
	}
}

// Command odl_tb5_tray shows the cables in a panel's status area. It is a client of odl_tb5_daemon.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"fyne.io/systray"
	"github.com/godbus/dbus/v5"

	"odl/internal/desktop/bus"
)

// version is set by make.
var version = "unknown"

// trayName keeps a session to one icon.
const trayName = "odl.Tray"

func main() {
	log.SetFlags(0)
	log.SetPrefix("odl_tb5_tray: ")
	showVersion := flag.Bool("version", false, "print the release")
	flag.Parse()
	if flag.NArg() > 0 {
		log.Printf("unexpected argument %q", flag.Arg(0))
		os.Exit(2)
	}
	if *showVersion {
		fmt.Println("odl_tb5_tray version", version)
		return
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	conn, err := dbus.ConnectSessionBus(dbus.WithSignalHandler(dbus.NewSequentialSignalHandler()))
	if err != nil {
		return fmt.Errorf("connecting to the session bus: %w", err)
	}
	reply, err := conn.RequestName(trayName, dbus.NameFlagDoNotQueue)
	if err != nil {
		return err
	}
	if reply != dbus.RequestNameReplyPrimaryOwner {
		return errors.New("the tray is running already")
	}
	signals, err := subscribe(conn)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	t := newTray(bus.Client{Conn: conn})
	systray.SetTitle("odl")
	systray.Run(func() {
		t.start()
		go func() {
			defer systray.Quit()
			t.follow(ctx, signals)
		}()
	}, nil)
	return nil
}

// subscribe leaves out SyncFileTransferred, which comes for every file.
func subscribe(conn *dbus.Conn) (<-chan *dbus.Signal, error) {
	err := conn.AddMatchSignal(dbus.WithMatchMember("NameOwnerChanged"), dbus.WithMatchArg(0, bus.Name))
	for _, member := range []string{"StatusChanged", "TestProgress", "TestCompleted", "SyncConflict"} {
		err = errors.Join(err, conn.AddMatchSignal(dbus.WithMatchSender(bus.Name), dbus.WithMatchMember(member)))
	}
	signals := make(chan *dbus.Signal, 1)
	conn.Signal(signals)
	return signals, err
}

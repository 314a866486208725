package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"odl/ci/rig/qemu"
	"odl/ci/rig/usb4"
)

// guest is a machine with its controllers, across its reboots.
type guest struct {
	rig         *rig
	name        string
	kernelDir   string
	controllers []*usb4.Controller
	// mail holds the lines that wait for the guest to listen on its serial port.
	mail chan string

	mu sync.Mutex
	// reboots is set when the guest is expected to end, and is then to boot again.
	reboots  bool
	cutPower context.CancelCauseFunc
	machine  *qemu.Machine
}

const mailLimit = 256

var errPowerCut = errors.New("its power was cut")

func (r *rig) addGuest(description string) error {
	name, kernelDir, found := strings.Cut(description, "=")
	if !found {
		return errors.New("it takes CONTROLLERS=DIRECTORY")
	}
	if len(r.guests) == maxGuests {
		return fmt.Errorf("there can be at most %d guests", maxGuests)
	}
	g := &guest{rig: r, name: name, kernelDir: kernelDir, mail: make(chan string, mailLimit)}
	for name := range strings.SplitSeq(name, "+") {
		controller, err := r.network.Add(name)
		if err != nil {
			return err
		}
		g.controllers = append(g.controllers, controller)
	}
	r.guests = append(r.guests, g)
	return nil
}

// run returns when the guest ends without having been told to reboot.
func (g *guest) run(ctx context.Context) error {
	for {
		bootCtx, cutPower := context.WithCancelCause(ctx)
		g.mu.Lock()
		g.reboots, g.cutPower = false, cutPower
		g.mu.Unlock()

		err := g.boot(bootCtx)
		cutPower(nil)

		g.mu.Lock()
		reboots := g.reboots
		g.mu.Unlock()
		if !reboots || err != nil && !errors.Is(err, errPowerCut) {
			return err
		}
	}
}

// expectReboot makes the guest boot again after its next end. With abruptly set, that end is now.
func (g *guest) expectReboot(abruptly bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reboots = true
	if abruptly && g.cutPower != nil {
		g.cutPower(errPowerCut)
	}
}

func (g *guest) useIOMMU([]string) error {
	g.mu.Lock()
	machine := g.machine
	g.mu.Unlock()
	if machine == nil {
		return errors.New("the guest has not booted")
	}
	return machine.UseIOMMU()
}

func (g *guest) boot(ctx context.Context) error {
	consoleOut, console := io.Pipe()
	var printer sync.WaitGroup
	printer.Go(func() { g.printConsole(consoleOut) })
	defer printer.Wait()
	defer console.Close()

	// The kernel passes an option that it does not know to its first process, as a variable.
	config := qemu.Config{
		Command: slices.Concat(g.rig.qemu, []string{
			"-kernel", filepath.Join(g.kernelDir, "vmlinuz"), "-initrd", filepath.Join(g.kernelDir, "initrd"),
			"-append", g.rig.kernelOptions + " GUEST=" + g.name,
			// The guests share /etc/machine-id, so this is what tells their host ids apart.
			"-smbios", "type=1,serial=" + g.name,
		}),
		MemoryMiB: g.rig.memoryMiB,
		Console:   console,
		Serial:    g.serveCommands,
	}
	machine := qemu.NewMachine()
	defer machine.Release()
	g.mu.Lock()
	g.machine = machine
	g.mu.Unlock()
	for i, controller := range g.controllers {
		config.Devices = append(config.Devices, controller)
		controller.Power(machine.Slot(i))
		defer controller.Power(nil)
	}
	return machine.Run(ctx, config)
}

// printConsole copies whole lines, and marks those of every guest but the first.
func (g *guest) printConsole(console io.Reader) {
	prefix := g.name + "| "
	if g == g.rig.guests[0] {
		prefix = ""
	}
	for lines := bufio.NewReader(console); ; {
		line, err := lines.ReadString('\n')
		if line != "" {
			fmt.Println(prefix + strings.TrimRight(line, "\r\n"))
		}
		if err != nil {
			return
		}
	}
}

package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// FirstSlot is the PCI slot, on bus 0, of a machine's first device. The others follow it.
const FirstSlot = 0x10

// Config describes a machine.
type Config struct {
	// Command is QEMU and the arguments that are not about the devices, the memory or the serial ports.
	Command   []string
	MemoryMiB int
	Devices   []Device
	// Console gets the first serial port's output, and QEMU's own.
	Console io.Writer
	// Serial is called with the second serial port, and should return at its end.
	Serial func(io.ReadWriter)
}

// Machine is one run of QEMU.
type Machine struct {
	ram   ram
	qtest *qtest
	// iommuRoot is the address of the IOMMU's root table, or 0 if DMA is not translated.
	iommuRoot atomic.Uint64
}

// NewMachine returns a machine that devices can be attached to before it runs.
func NewMachine() *Machine { return &Machine{qtest: newQtest()} }

// Memory returns the guest's RAM at a physical address, or nil. It is valid until Release.
func (m *Machine) Memory(address uint64, length int) []byte { return m.ram.slice(address, length) }

// UseIOMMU has DMA translated from now on. Call it once a guest with an intel-iommu device has booted.
func (m *Machine) UseIOMMU() error {
	root, err := m.qtest.read(iommuRootRegister)
	if err != nil {
		return fmt.Errorf("reading the IOMMU's root: %w", err)
	}
	if root == 0 {
		return errors.New("the guest has not turned an IOMMU on")
	}
	m.iommuRoot.Store(root)
	return nil
}

// Slot is a machine as one of its devices sees it.
type Slot struct {
	*Machine
	number int
}

// Slot returns that of a device, by its place in [Config.Devices].
func (m *Machine) Slot(device int) Slot { return Slot{m, FirstSlot + device} }

// Translate returns the physical address that a bus address leads to, unless the IOMMU refuses the access.
func (s Slot) Translate(address uint64, write bool) (physical uint64, ok bool) {
	root := s.iommuRoot.Load()
	if root == 0 {
		return address, true
	}
	return s.ram.translate(root, s.number, address, write)
}

// Interrupt sends the guest an MSI-X message.
func (m *Machine) Interrupt(address uint64, data uint32) { m.qtest.post(message{address, data}) }

// Release unmaps the guest's memory. Call it after Run, once no device uses the machine.
func (m *Machine) Release() { m.ram.release() }

// Run runs QEMU until the guest ends or reboots, or until the context ends, which kills it.
func (m *Machine) Run(ctx context.Context, config Config) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	cmd := exec.CommandContext(ctx, config.Command[0], config.Command[1:]...)
	cmd.Stdout, cmd.Stderr = config.Console, config.Console
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}

	// With a thread for each processor, QEMU discards a register access that is made during another.
	cmd.Args = append(cmd.Args, "-accel", "tcg,thread=single", "-no-reboot",
		"-machine", "q35,memory-backend=ram", "-m", fmt.Sprint(config.MemoryMiB),
		"-object", fmt.Sprintf("memory-backend-memfd,id=ram,size=%dM,share=on", config.MemoryMiB),
		"-serial", "stdio", "-serial", "chardev:serial", "-object", "qtest,id=qtest,chardev=interrupts,log=none")

	sockets := []socket{
		{"-chardev", "socket,id=serial", func(conn *net.UnixConn) { config.Serial(conn) }},
		{"-chardev", "socket,id=interrupts", func(conn *net.UnixConn) { m.qtest.serve(conn) }},
	}
	for i, device := range config.Devices {
		options := fmt.Sprintf("x-pci-proxy-dev,id=device%d,addr=%x", i, FirstSlot+i)
		sockets = append(sockets, socket{"-device", options, func(conn *net.UnixConn) {
			p := proxy{conn: conn, device: device, ram: &m.ram}
			if err := p.serve(); !isHangUp(err) {
				abort(err)
			}
		}})
	}

	var servers sync.WaitGroup
	var err error
	for _, s := range sockets {
		err = errors.Join(err, s.attach(cmd, &servers))
	}
	if err == nil {
		err = cmd.Start()
	}
	for _, file := range cmd.ExtraFiles {
		_ = file.Close()
	}
	if err == nil {
		err = cmd.Wait()
	}
	servers.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// socket is an option of QEMU that takes a connected socket, with what serves the other end.
type socket struct {
	flag, options string
	serve         func(*net.UnixConn)
}

func (s socket) attach(cmd *exec.Cmd, servers *sync.WaitGroup) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	cmd.Args = append(cmd.Args, s.flag, fmt.Sprintf("%s,fd=%d", s.options, 3+len(cmd.ExtraFiles)))
	cmd.ExtraFiles = append(cmd.ExtraFiles, theirs)
	servers.Go(func() {
		defer ours.Close()
		s.serve(ours)
	})
	return nil
}

func socketPair() (*net.UnixConn, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("making a socket for QEMU: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "rig"), os.NewFile(uintptr(pair[1]), "qemu")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return conn.(*net.UnixConn), theirs, nil
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

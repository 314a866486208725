// Package usb4 emulates USB4 host controllers, their routers, and the cables between them, well
// enough for Linux's unmodified thunderbolt.ko. It follows that driver's source and not the USB4
// specification, so what the source leaves open is a field of [Settings].
//
// A frame takes this way, and the files follow it:
//
//	pci.go        the guest finds the controller and writes its registers
//	ring.go       descriptors are read from the guest's memory, and completed
//	control.go    ring 0 carries control packets, to this router or to the peer's driver
//	router.go     the configuration spaces that those packets read and write
//	path.go       other rings carry frames, along the paths in those spaces
//	cable.go      the link between two ports
//	interrupt.go  a completed descriptor raises an MSI-X vector
//
// One lock, in [Network], guards everything. Exported methods and timers take it.
package usb4

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Network is a set of controllers and the cables between them.
type Network struct {
	mu          sync.Mutex
	controllers []*Controller
	cables      []*cable
	// complain reports something that a driver must never do to a controller.
	complain func(string)
}

// NewNetwork returns a network with no controller. It calls complain for each misuse of one.
func NewNetwork(complain func(string)) *Network {
	return &Network{complain: complain}
}

// Machine is the computer that a controller is plugged into. Its methods must not block.
type Machine interface {
	// Translate returns the physical address that a bus address leads to, unless an IOMMU refuses the access.
	Translate(address uint64, write bool) (physical uint64, ok bool)
	// Memory returns the RAM at a physical address, or nil if the range is not all RAM.
	Memory(address uint64, length int) []byte
	// Interrupt delivers an MSI-X message.
	Interrupt(address uint64, data uint32)
}

// Controller is one host interface with its router.
type Controller struct {
	network  *Network
	name     string
	settings Settings
	random   *rand.Rand
	counters controllerCounters
	ports    [portCount]port
	// watched holds the pages that were given to [Network.Watch].
	watched map[uint64]bool
	// machine is nil while the power is off.
	machine Machine
	hardware
}

// hardware is the state that a controller loses with its power.
type hardware struct {
	config    [configSize]byte
	registers map[uint32]uint32
	tx, rx    [maxRings]ring
	irq       interrupts
	spaces    map[location]uint32
	// inbox holds the control packets that wait for a buffer of receive ring 0.
	inbox []packet
}

var controllerName = regexp.MustCompile(`^[a-z][0-9]?$`)

// Add makes a controller, with its power off. The name is a letter and perhaps a digit.
func (n *Network) Add(name string) (*Controller, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !controllerName.MatchString(name) {
		return nil, fmt.Errorf("a controller's name is a letter and perhaps a digit, not %q", name)
	}
	if _, err := n.controller(name); err == nil {
		return nil, fmt.Errorf("two controllers are called %s", name)
	}
	c := &Controller{network: n, name: name, settings: defaultSettings}
	for i := range c.ports {
		c.ports[i] = port{controller: c, lane: uint32(firstLane + 2*i)}
	}
	c.seedFaults()
	c.resetHardware()
	n.controllers = append(n.controllers, c)
	return c, nil
}

// Restore removes every cable, and returns the settings and counters to their first values.
func (n *Network) Restore() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.removeCables()
	for _, c := range n.controllers {
		c.settings, c.counters, c.watched = defaultSettings, controllerCounters{}, nil
		c.seedFaults()
		c.resetRouter()
	}
}

func (n *Network) controller(name string) (*Controller, error) {
	for _, c := range n.controllers {
		if c.name == name {
			return c, nil
		}
	}
	return nil, fmt.Errorf("there is no controller %q", name)
}

// cable finds a cable by its number, which may follow the word "cable".
func (n *Network) cable(name string) (*cable, error) {
	number, err := strconv.Atoi(strings.TrimPrefix(name, "cable"))
	if err != nil || number < 0 || number >= len(n.cables) {
		return nil, fmt.Errorf("there is no cable %q among the %d laid", name, len(n.cables))
	}
	return n.cables[number], nil
}

// after calls f later, with the lock held.
func (n *Network) after(delay time.Duration, f func()) {
	time.AfterFunc(delay, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		f()
	})
}

// settle brings the links up to date with a change, and moves the frames that it has set free.
func (n *Network) settle() {
	for _, cable := range n.cables {
		cable.train()
	}
	n.moveFrames()
}

// Power resets the controller and plugs it into a machine. With nil it turns it off.
func (c *Controller) Power(machine Machine) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.machine = machine
	c.resetHardware()
	c.network.settle()
}

func (c *Controller) resetHardware() {
	c.hardware = hardware{registers: map[uint32]uint32{}}
	c.resetRouter()
}

func (c *Controller) misused(format string, args ...any) {
	c.counters.misuses++
	c.network.complain(c.name + ": " + fmt.Sprintf(format, args...))
}

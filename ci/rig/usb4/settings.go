package usb4

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// Settings describe one controller. The faults apply to what it sends.
type Settings struct {
	// amd selects AMD's vendor id, for which the driver clears interrupts by writing.
	amd       bool
	ringPairs int
	laneGbps  int
	seed      int

	// Faults. Rates are in parts per million.
	loss, badCRC, garble int
	duplicates           int
	lostInterrupts       int
	controlLoss          int
	controlDelayMs       int
	controlJitterMs      int
	deadHopID            int
	stalledHopID         int
	latencyUs            int
	rateMbps             int
	moderationUs         int

	// Guesses about silicon.
	emptyRingStalls   bool // a frame waits for a receive buffer, and is not dropped
	missingPathStalls bool // a frame waits for the far path, and is not dropped
	deadLinkStalls    bool // a frame waits for the link, and is not dropped
	unmaskInterrupts  bool // what completes while its interrupt is masked raises it at the unmask
	repeatInterrupts  bool // a completion interrupts even if the status bit is still set
	unplugError       bool // a packet for the peer on a dead link is answered with an error
	linkNeedsDriver   bool // the link is down while the control ring is stopped
}

const (
	intelRingPairs = 11
	amdRingPairs   = 2
	million        = 1_000_000
)

var defaultSettings = Settings{
	ringPairs: intelRingPairs, laneGbps: 20, seed: 1,
	deadLinkStalls: true, unmaskInterrupts: true, repeatInterrupts: true, unplugError: true,
}

// Guesses returns each switch that stands for a guess about silicon, with its default.
func Guesses() map[string]bool {
	settings, values := defaultSettings, map[string]bool{}
	for name, value := range settings.guesses() {
		values[name] = *value
	}
	return values
}

func (s *Settings) guesses() map[string]*bool {
	return map[string]*bool{
		"empty_ring_stalls":   &s.emptyRingStalls,
		"missing_path_stalls": &s.missingPathStalls,
		"dead_link_stalls":    &s.deadLinkStalls,
		"unmask_interrupts":   &s.unmaskInterrupts,
		"repeat_interrupts":   &s.repeatInterrupts,
		"unplug_error":        &s.unplugError,
		"link_needs_driver":   &s.linkNeedsDriver,
	}
}

// parsers returns, by name, the function that stores each setting.
func (s *Settings) parsers() map[string]func(string) error {
	parsers := map[string]func(string) error{
		"style":             s.setStyle,
		"lane_gbps":         s.setLaneSpeed,
		"ring_pairs":        number(&s.ringPairs, maxRings-1),
		"seed":              number(&s.seed, 1<<31-1),
		"loss_ppm":          number(&s.loss, million),
		"dup_ppm":           number(&s.duplicates, million),
		"crc_ppm":           number(&s.badCRC, million),
		"garble_ppm":        number(&s.garble, million),
		"lost_irq_ppm":      number(&s.lostInterrupts, million),
		"control_loss_ppm":  number(&s.controlLoss, million),
		"control_delay_ms":  number(&s.controlDelayMs, 60_000),
		"control_jitter_ms": number(&s.controlJitterMs, 60_000),
		"dead_hopid":        number(&s.deadHopID, maxLaneHopID),
		"stalled_hopid":     number(&s.stalledHopID, maxLaneHopID),
		"latency_us":        number(&s.latencyUs, million),
		"rate_mbps":         number(&s.rateMbps, million),
		"moderation_us":     number(&s.moderationUs, million),
	}
	for name, value := range s.guesses() {
		parsers[name] = onOrOff(value)
	}
	return parsers
}

func number(value *int, most int) func(string) error {
	return func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 || n > most {
			return fmt.Errorf("takes a number from 0 to %d", most)
		}
		*value = n
		return nil
	}
}

func onOrOff(value *bool) func(string) error {
	return func(text string) error {
		switch text {
		case "1", "y", "on", "true":
			*value = true
		case "0", "n", "off", "false":
			*value = false
		default:
			return fmt.Errorf("takes Y or N")
		}
		return nil
	}
}

func (s *Settings) setStyle(text string) error {
	switch text {
	case "intel":
		s.amd, s.ringPairs = false, intelRingPairs
	case "amd":
		s.amd, s.ringPairs = true, amdRingPairs
	default:
		return fmt.Errorf("takes intel or amd")
	}
	return nil
}

func (s *Settings) setLaneSpeed(text string) error {
	gbps, err := strconv.Atoi(text)
	if err != nil || laneSpeedCodes[gbps] == 0 {
		return fmt.Errorf("takes 10, 20 or 40")
	}
	s.laneGbps = gbps
	return nil
}

// Set takes NAME=VALUE for every controller, or CONTROLLER.NAME=VALUE for one.
func (n *Network) Set(assignment string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	name, value, _ := strings.Cut(strings.ToLower(assignment), "=")
	chosen := n.controllers
	if owner, rest, found := strings.Cut(name, "."); found {
		c, err := n.controller(owner)
		if err != nil {
			return err
		}
		chosen, name = []*Controller{c}, rest
	}
	for _, c := range chosen {
		parsers := c.settings.parsers()
		if parsers[name] == nil {
			return fmt.Errorf("there is no setting %q; there are %s", name, strings.Join(slices.Sorted(maps.Keys(parsers)), ", "))
		}
		if err := parsers[name](value); err != nil {
			return fmt.Errorf("%s %w, not %q", name, err, value)
		}
		if name == "seed" {
			c.seedFaults()
		}
	}
	n.settle()
	return nil
}

func (c *Controller) seedFaults() {
	c.random = rand.New(rand.NewPCG(uint64(c.settings.seed), c.uniqueID()))
}

// strikes decides whether a fault of that rate happens now.
func (c *Controller) strikes(ppm int) bool {
	return ppm > 0 && c.random.IntN(million) < ppm
}

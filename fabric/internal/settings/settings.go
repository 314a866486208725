// Package settings reads the ODL_* variables that docs/configuration.md lists.
package settings

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"odl/fabric/internal/link/sim"
	"odl/fabric/internal/wire"
)

// Auto is the value of Link that chooses for each peer.
const Auto = "auto"

// Settings are the variables' values.
type Settings struct {
	Link     string
	SimHost  string
	Faults   sim.Faults
	Cluster  *sim.Cluster // nil unless ODL_SIM_CABLES is set
	Devices  []int
	Timeout  time.Duration
	StatsDir string
	LogLevel zapcore.Level

	BufferLimit int
	// Way is the last that bulk may take over a cable, unless NoGrants rules them all out.
	Way      wire.Way
	NoGrants bool
}

// Read parses the variables. With an error, the other settings still have their values.
func Read(getenv func(string) string) (Settings, error) {
	s := Settings{
		Link: Auto, Timeout: 30 * time.Second, LogLevel: zapcore.WarnLevel, Way: wire.DirectReceive,
		SimHost: strings.ToLower(strings.TrimSpace(getenv("ODL_SIM_HOST"))), StatsDir: getenv("ODL_STATS"),
	}
	s.Faults, _ = sim.ParseFaults("")
	var failures []error
	read := func(name string, parse func(string) error) {
		if text := strings.ToLower(strings.TrimSpace(getenv(name))); text != "" {
			if err := parse(text); err != nil {
				failures = append(failures, fmt.Errorf("%s=%q: %w", name, getenv(name), err))
			}
		}
	}
	read("ODL_LOG", s.parseLogLevel)
	read("ODL_LINK", s.SetLink)
	// These two are parsed as written, since GB is not Gb.
	read("ODL_SIM", func(string) error {
		faults, err := sim.ParseFaults(getenv("ODL_SIM"))
		if err == nil {
			s.Faults = faults
		}
		return err
	})
	read("ODL_SIM_CABLES", func(string) error { return s.parseCables(getenv("ODL_SIM_CABLES")) })
	read("ODL_DEVICES", s.parseDevices)
	read("ODL_TIMEOUT", s.parseTimeout)
	read("ODL_BUFFER_LIMIT", s.parseBufferLimit)
	read("ODL_ZERO_COPY", s.parseZeroCopy)
	return s, errors.Join(failures...)
}

// SetLink sets Link.
func (s *Settings) SetLink(text string) error {
	if !slices.Contains([]string{Auto, "shm", "sim", "tb"}, text) {
		return errors.New("takes auto, shm, sim or tb")
	}
	s.Link = text
	return nil
}

func (s *Settings) parseCables(text string) (err error) {
	s.Cluster, err = sim.ParseCluster(text, s.Faults)
	if err == nil && s.SimHost != "" && !slices.Contains(s.Cluster.Names, s.SimHost) {
		return fmt.Errorf("no cable ends at ODL_SIM_HOST, which is %q", s.SimHost)
	}
	return err
}

func (s *Settings) parseLogLevel(text string) error {
	level, err := zapcore.ParseLevel(text)
	if err != nil || level > zapcore.ErrorLevel {
		return errors.New("takes error, warn, info or debug")
	}
	s.LogLevel = level
	return nil
}

func (s *Settings) parseDevices(text string) error {
	if text == "all" {
		return nil
	}
	errDevices := errors.New("takes all, or device numbers such as 0,2")
	for item := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		index, err := strconv.ParseUint(strings.TrimPrefix(strings.TrimPrefix(item, "/dev/"), "odl_tb5_"), 10, 16)
		if err != nil {
			return errDevices
		}
		s.Devices = append(s.Devices, int(index))
	}
	if s.Devices == nil {
		return errDevices
	}
	return nil
}

func (s *Settings) parseTimeout(text string) error {
	text = strings.ReplaceAll(text, " ", "")
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout < 10*time.Millisecond || timeout > 1000*time.Hour {
		return errors.New("takes a time from 10ms to 1000h, such as 30s or 5m")
	}
	s.Timeout = timeout
	return nil
}

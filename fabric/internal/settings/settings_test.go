package settings

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/link"
	"odl/fabric/internal/link/sim"
)

func read(env map[string]string) (Settings, error) {
	return Read(func(name string) string { return env[name] })
}

func TestOrdinarySpellings(t *testing.T) {
	s, err := read(map[string]string{
		"ODL_LINK": " SIM ", "ODL_TIMEOUT": "1.5", "ODL_DEVICES": "0, odl_tb5_2", "ODL_LOG": "Debug",
		"ODL_SIM": "Loss = 1%, dup=0.02, delay=5 us, rate=40 Gb/s, rails=4, seed=7, unplug=1s, replug=3S,",
	})
	require.NoError(t, err)
	require.Equal(t, []any{"sim", 1500 * time.Millisecond, []int{0, 2}, "debug"}, []any{s.Link, s.Timeout, s.Devices, s.LogLevel.String()})
	require.Equal(t, sim.Faults{
		Loss: 0.01, Duplicate: 0.02, Delay: 5 * time.Microsecond, Rate: 40e9, Rails: 4, Seed: 7,
		Unplug: time.Second, Replug: 3 * time.Second, UnplugRails: link.MaxRails,
	}, s.Faults)
}

func TestErrorsNameTheVariableAndWhatItTakes(t *testing.T) {
	for _, test := range [][3]string{
		{"ODL_LINK", "tcp", "auto, shm, sim or tb"}, {"ODL_LOG", "fatal", "info or debug"}, {"ODL_TIMEOUT", "-1", "such as 30s"},
		{"ODL_DEVICES", "a", "such as 0,2"}, {"ODL_SIM", "loss=1", "below 1"}, {"ODL_SIM", "loss=nan", "below 1"},
		{"ODL_SIM", "rate=40", "40Gbps"}, {"ODL_SIM", "lose=0.1", "the keys are"}, {"ODL_SIM", "rails=9", "1 to 8"},
		{"ODL_SIM", "replug=1s", "later than unplug"}, {"ODL_SIM", "delay=5", "5us"},
	} {
		_, err := read(map[string]string{test[0]: test[1]})
		require.ErrorContains(t, err, test[0])
		require.ErrorContains(t, err, test[2])
	}
}

func FuzzFaults(f *testing.F) {
	f.Add("loss=0.01,dup=1%,reorder=0.01,delay=5us,rate=40Gbps,seed=1,rails=2")
	f.Fuzz(func(t *testing.T, text string) {
		if faults, err := sim.ParseFaults(text); err == nil {
			require.True(t, faults.Loss >= 0 && faults.Loss < 1 && faults.Rate >= 0 && faults.Delay >= 0)
			require.True(t, faults.Rails >= 1 && faults.Rails <= link.MaxRails)
		}
	})
}

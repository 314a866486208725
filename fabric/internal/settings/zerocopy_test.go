package settings

import (
	"testing"

	"github.com/stretchr/testify/require"

	"odl/fabric/internal/wire"
)

func readZeroCopy(text string) (Settings, error) {
	return Read(func(name string) string { return map[string]string{"ODL_ZERO_COPY": text}[name] })
}

func TestZeroCopy(t *testing.T) {
	for way, spellings := range map[wire.Way][]string{
		wire.DirectReceive: {"", " ", "on", "ON", "auto", "yes", "1", "receive"},
		wire.DirectSend:    {"send", " Send\n"},
		wire.Placed:        {"place", "PLACE"},
	} {
		for _, text := range spellings {
			s, err := readZeroCopy(text)
			require.NoError(t, err)
			require.Equal(t, way, s.Way, text)
			require.False(t, s.NoGrants, text)
		}
	}
	for _, text := range []string{"off", " Off ", "no", "0"} {
		s, err := readZeroCopy(text)
		require.NoError(t, err)
		require.True(t, s.NoGrants, text)
	}
}

func TestBadZeroCopyIsExplainedAndLeavesTheDefault(t *testing.T) {
	for _, text := range []string{"2", "-1", "of", "send,place", "o n", "256K"} {
		s, err := readZeroCopy(text)
		require.EqualError(t, err, `ODL_ZERO_COPY="`+text+`": takes on, send, place or off`)
		require.Equal(t, wire.DirectReceive, s.Way, text)
		require.False(t, s.NoGrants, text)
	}
}

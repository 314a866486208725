package device

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseIndex(t *testing.T) {
	for _, text := range []string{"12", " 12 ", "odl_tb5_12", "ODL_TB5_12", "/dev/odl_tb5_12"} {
		index, err := ParseIndex(text)
		require.NoError(t, err)
		assert.Equal(t, 12, index, text)
	}
	for _, text := range []string{"", "-1", "odl_tb5_", "mlx5_0"} {
		_, err := ParseIndex(text)
		assert.ErrorContains(t, err, "such as 0 or odl_tb5_0", text)
	}
}

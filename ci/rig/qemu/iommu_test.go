package qemu

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTranslationFollowsTheGuestsTables(t *testing.T) {
	const root, contexts, top, middle, bottom = 0x1000, 0x2000, 0x3000, 0x4000, 0x5000
	const both, refused = pageReadable | pageWritable, 0
	memory := make([]byte, 0x6000)
	for address, entry := range map[int]uint64{
		root:             contexts | contextPresent,
		contexts + 0x800: top | contextPresent, // Slot 0x10, with three levels.
		contexts + 0x808: 1,
		contexts + 0x880: contextPassThrough | contextPresent,
		top + 3*8:        middle | both,
		middle:           bottom | both,
		middle + 8:       0x600000 | pageLarge | both,
		bottom + 8:       0x77000 | pageReadable,
		bottom + 16:      0x99000 | pageWritable,
	} {
		binary.LittleEndian.PutUint64(memory[address:], entry)
	}
	r := ram{regions: []region{{0, memory}}}

	for name, c := range map[string]struct {
		slot                 int
		address, read, write uint64
	}{
		"a page to read":        {0x10, 0xc0001234, 0x77234, refused},
		"a page to write":       {0x10, 0xc0002fff, refused, 0x99fff},
		"a large page":          {0x10, 0xc0212345, 0x612345, 0x612345},
		"an unmapped page":      {0x10, 0xc0003000, refused, refused},
		"too wide an address":   {0x10, 1<<39 | 0xc0001234, refused, refused},
		"a device let through":  {0x11, 0xc0001234, 0xc0001234, 0xc0001234},
		"a device with no page": {0x12, 0xc0001234, refused, refused},
	} {
		for write, want := range map[bool]uint64{false: c.read, true: c.write} {
			physical, ok := r.translate(root, c.slot, c.address, write)
			assert.Equal(t, want != refused, ok, name)
			assert.Equal(t, want, physical, name)
		}
	}
}

package match

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestAgreesWithLinearSearch checks the table against two plain lists.
func TestAgreesWithLinearSearch(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var table Table[int]
		var receives, messages []*Entry[int]
		pop := func(list *[]*Entry[int], matches func(*Entry[int]) bool) (found *Entry[int]) {
			if i := slices.IndexFunc(*list, matches); i >= 0 {
				found = (*list)[i]
				*list = slices.Delete(*list, i, i+1)
			}
			return found
		}
		for step := range 3000 {
			e := &Entry[int]{Value: step, Source: 1 + random.Uint32N(3), Tag: random.Uint64N(4)<<60 | random.Uint64N(1+10*seed)}
			if random.IntN(10) < 3+step/500%2*4 {
				want := pop(&receives, func(r *Entry[int]) bool { return r.accepts(e.Source, e.Tag) })
				require.True(t, want == table.FindReceive(e.Source, e.Tag), "seed %d step %d", seed, step)
				if want != nil {
					table.RemoveReceive(want)
				} else {
					table.AddMessage(e)
					messages = append(messages, e)
				}
				continue
			}
			e.Source = random.Uint32N(4)
			if step > 200 {
				e.Ignore = []uint64{0, 0, 0, 1 << 60, 3 << 60, 1<<32 - 1}[random.IntN(6)]
			}
			want := pop(&messages, func(m *Entry[int]) bool { return e.accepts(m.Source, m.Tag) })
			require.True(t, want == table.FindMessage(e), "seed %d step %d", seed, step)
			if want != nil {
				table.RemoveMessage(want)
			} else {
				table.AddReceive(e)
				receives = append(receives, e)
			}
		}
		require.Len(t, slices.Collect(table.Receives()), len(receives))
		require.Len(t, slices.Collect(table.Messages()), len(messages))
	}
}

func TestExactTagsWithProtocolBitsKeepChainsShort(t *testing.T) {
	var table Table[int]
	for tag := range uint64(100_000) {
		table.AddReceive(&Entry[int]{Source: 1, Tag: tag, Ignore: 0x1f << 51})
	}
	require.Equal(t, uint64(99_999), table.FindReceive(1, 99_999).Tag)
	require.Nil(t, table.receives.wild.head)
	for _, c := range table.receives.sources {
		length := 0
		for e := c.head; e != nil; e = e.links[inSources].next {
			length++
		}
		require.Less(t, length, 12)
	}
}

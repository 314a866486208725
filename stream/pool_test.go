package stream

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAQueueBehavesAsASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q queue[int]
		var model []int
		for i, step := range rapid.SliceOfN(rapid.IntRange(0, 9), 0, 300).Draw(t, "steps") {
			switch third := func(n int) bool { return n%3 == 0 }; {
			case step == 0:
				q.remove(third)
				model = slices.DeleteFunc(model, third)
			case step < 4 && len(model) > 0:
				require.Equal(t, model[0], q.pop())
				model = model[1:]
			default:
				q.push(i)
				model = append(model, i)
			}
		}
		require.Equal(t, len(model), q.length)
		for i, want := range model {
			require.Equal(t, want, q.at(i))
		}
	})
}

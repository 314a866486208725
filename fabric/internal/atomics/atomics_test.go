package atomics

import (
	"encoding/binary"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func encode(values ...any) (b []byte) {
	for _, value := range values {
		b, _ = binary.Append(b, binary.NativeEndian, value)
	}
	return b
}

func TestOperators(t *testing.T) {
	for i, test := range []struct {
		operator   Operator
		datatype   Type
		start, end any
		operands   []any
	}{
		{Min, Int8, int8(1), int8(-3), []any{int8(-3)}},
		{Min, Uint8, uint8(1), uint8(1), []any{uint8(253)}},
		{Max, Float32, float32(-2), float32(-1), []any{float32(-1)}},
		{Sum, Uint16, uint16(65535), uint16(1), []any{uint16(2)}},
		{Sum, Complex128, 1 + 2i, 4 + 6i, []any{3 + 4i}},
		{Product, Complex64, complex64(1i), complex64(-1), []any{complex64(1i)}},
		{LogicalOr, Int32, int32(0), int32(1), []any{int32(8)}},
		{LogicalAnd, Float64, 2.0, 0.0, []any{0.0}},
		{LogicalXor, Int64, int64(2), int64(0), []any{int64(4)}},
		{BitOr, Uint32, uint32(6), uint32(7), []any{uint32(3)}},
		{BitAnd, Int16, int16(6), int16(2), []any{int16(3)}},
		{BitXor, Uint64, uint64(6), uint64(5), []any{uint64(3)}},
		{Load, Int32, int32(6), int32(6), nil},
		{Store, Float64, 1.5, 2.5, []any{2.5}},
		{SwapEQ, Uint64, uint64(6), uint64(9), []any{uint64(9), uint64(6)}},
		{SwapNE, Uint64, uint64(6), uint64(6), []any{uint64(9), uint64(6)}},
		{SwapLE, Int32, int32(6), int32(9), []any{int32(9), int32(6)}},
		{SwapLT, Int32, int32(6), int32(9), []any{int32(9), int32(-7)}},
		{SwapGE, Int32, int32(6), int32(6), []any{int32(9), int32(5)}},
		{SwapGT, Int32, int32(6), int32(6), []any{int32(9), int32(6)}},
		{SwapMasked, Uint8, uint8(0x0f), uint8(0x33), []any{uint8(0xf0), uint8(0x3c)}},
	} {
		require.True(t, test.operator.Supports(test.datatype))
		for skew := range 9 {
			memory, old := make([]byte, 32), make([]byte, test.datatype.Size())
			copy(memory[skew:], encode(test.start))
			Apply(test.operator, test.datatype, memory[skew:][:len(old)], encode(test.operands...), old)
			want := make([]byte, 32)
			copy(want[skew:], encode(test.end))
			require.Equal(t, want, memory, "case %d at offset %d", i, skew)
			require.Equal(t, encode(test.start), old)
		}
	}
	require.False(t, BitOr.Supports(Float32) || Min.Supports(Complex64) || Sum.Supports(99) || Operator(99).Supports(Int8))
}

func TestConcurrentSumsAreNotLost(t *testing.T) {
	memory := make([]byte, 8)
	var adders sync.WaitGroup
	for range 4 {
		adders.Go(func() {
			for range 5000 {
				Apply(Sum, Uint16, memory[2:6], encode(uint16(1), uint16(2)), make([]byte, 4))
			}
		})
	}
	adders.Wait()
	require.Equal(t, encode([]uint16{0, 20000, 40000, 0}), memory)
}

package element_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/espalier/espalier/internal/element"
)

func TestViewsShareMemory(t *testing.T) {
	numbers := []float32{1, -2}
	data := element.Bytes(numbers)
	assert.Equal(t, []byte{0, 0, 0x80, 0x3F, 0, 0, 0, 0xC0}, data)
	element.View[uint32](data)[1] = math.Float32bits(7)
	assert.Equal(t, []float32{1, 7}, numbers)
	assert.Len(t, element.View[uint32](data[:7]), 1)
	assert.Empty(t, element.View[int64](nil))
	assert.Empty(t, element.Bytes[int64](nil))
}

func TestToBFloat16RoundsToNearestEven(t *testing.T) {
	for bits, want := range map[uint32]uint16{
		0x3F807FFF: 0x3F80, 0x3F808000: 0x3F80, 0x3F808001: 0x3F81, 0x3F818000: 0x3F82,
		0x80000000: 0x8000, 0x00018000: 0x0002, 0x7F7FFFFF: 0x7F80, 0xFF800000: 0xFF80,
		0x7F800001: 0x7FC0, 0xFFFFFFFF: 0xFFFF,
	} {
		assert.Equal(t, want, element.ToBFloat16(math.Float32frombits(bits)), "%#08x", bits)
	}
}

func TestEveryBFloat16SurvivesWidening(t *testing.T) {
	for bits := range 1 << 16 {
		if wide := element.FromBFloat16(uint16(bits)); !math.IsNaN(float64(wide)) {
			require.Equal(t, uint16(bits), element.ToBFloat16(wide))
		}
	}
}

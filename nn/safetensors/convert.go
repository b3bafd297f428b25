package safetensors

import (
	"github.com/x448/float16"

	"github.com/espalier/espalier/internal/element"
)

// Size is the bytes of one element, or 0 for a type that is unknown or smaller than a byte.
func (d DType) Size() int { return int(elementBits[d] / 8) }

// IsFloat reports whether d is F64, F32, F16 or BF16, which [DType.Decode] and [DType.Encode] take.
func (d DType) IsFloat() bool { return d == F64 || d == F32 || d == F16 || d == BF16 }

// Decode fills values from as many stored elements, which must be aligned. Only F64 ones are rounded.
func (d DType) Decode(values []float32, stored []byte) {
	stored = stored[:len(values)*d.Size()]
	switch d {
	case F64:
		for i, value := range element.View[float64](stored) {
			values[i] = float32(value)
		}
	case F32:
		copy(element.Bytes(values), stored)
	case F16:
		for i, bits := range element.View[uint16](stored) {
			values[i] = float16.Frombits(bits).Float32()
		}
	case BF16:
		for i, bits := range element.View[uint16](stored) {
			values[i] = element.FromBFloat16(bits)
		}
	}
}

// Encode is the inverse of [DType.Decode]. It rounds to the nearest element, and ties to even.
func (d DType) Encode(stored []byte, values []float32) {
	halves := element.View[uint16](stored)
	switch d {
	case F64:
		for i, value := range values {
			element.View[float64](stored)[i] = float64(value)
		}
	case F32:
		copy(stored, element.Bytes(values))
	case F16:
		for i, value := range values {
			halves[i] = float16.Fromfloat32(value).Bits()
		}
	case BF16:
		for i, value := range values {
			halves[i] = element.ToBFloat16(value)
		}
	}
}

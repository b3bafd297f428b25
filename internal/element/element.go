// Package element converts between the host's view of tensor elements and their bytes.
package element

import (
	"math"
	"unsafe"
)

// A Number is a type that holds no pointer, and for which every pattern of bits is valid.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Bytes returns the memory of slice. It makes no copy.
func Bytes[T Number](slice []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slice))), len(slice)*int(unsafe.Sizeof(T(0))))
}

// View returns the whole elements in data, which must be aligned for T. It makes no copy.
func View[T Number](data []byte) []T {
	count := len(data) / int(unsafe.Sizeof(T(0)))
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), count)
}

// ToBFloat16 rounds x to the nearest bfloat16, ties to even. NaN stays NaN.
func ToBFloat16(x float32) uint16 {
	bits := math.Float32bits(x)
	if x != x {
		// Rounding could carry a NaN over into zero, and cutting could leave an infinity.
		const quiet = 0x40
		return uint16(bits>>16) | quiet
	}
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

// FromBFloat16 widens a bfloat16, exactly.
func FromBFloat16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

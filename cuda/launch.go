package cuda

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"
)

// A Pointer is an address on the device. As a kernel's argument, or a field of one, it is a C pointer.
type Pointer uint64

// Dim is the extent of a grid or a block. A Y or Z of zero means one.
type Dim struct{ X, Y, Z int }

// A Shape is the geometry of a launch.
type Shape struct {
	Grid, Block Dim
	Shared      int // bytes of dynamic shared memory
}

func (d Dim) extents() ([3]uint32, error) {
	if min(d.X, d.Y, d.Z) < 0 || max(d.X, d.Y, d.Z) > math.MaxInt32 {
		return [3]uint32{}, fmt.Errorf("%+v is out of range for a grid or a block", d)
	}
	return [3]uint32{uint32(d.X), uint32(max(d.Y, 1)), uint32(max(d.Z, 1))}, nil
}

// pack lays a kernel's arguments end to end, and returns where each starts, and where the last ends.
func pack(arguments []any) (packed []byte, offsets []uintptr, err error) {
	offsets = make([]uintptr, 1, len(arguments)+1)
	for i, argument := range arguments {
		value := reflect.ValueOf(argument)
		if !value.IsValid() || !plain(value.Type()) {
			return nil, nil, fmt.Errorf("argument %d is a %T: use numbers of fixed size, bools, "+
				"cuda.Pointer, and arrays and structs of these", i, argument)
		}
		copied := reflect.New(value.Type())
		copied.Elem().Set(value)
		packed = append(packed, unsafe.Slice((*byte)(copied.UnsafePointer()), value.Type().Size())...)
		offsets = append(offsets, uintptr(len(packed)))
	}
	return packed, offsets, nil
}

// plain tells whether values of a type mean the same in C. Go's int is left out, since it is twice the
// size of C's, and in a struct the padding can hide that.
func plain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Bool, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64, reflect.Float32, reflect.Float64:
		return true
	case reflect.Array:
		return plain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !plain(field.Type) {
				return false
			}
		}
		return true
	}
	return false
}

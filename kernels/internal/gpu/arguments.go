package gpu

import (
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/espalier/espalier/internal/random"
	"github.com/espalier/espalier/kernels"
)

// An address is a pointer into device memory.
type address uint64

// addressOf is null for a tensor that was left out, or that lies in no device buffer yet.
func addressOf(t kernels.Tensor) address {
	buffer, ok := t.Buffer.(interface{ start() address })
	if !ok || t.IsZero() {
		return 0
	}
	return buffer.start() + address(t.Offset)
}

// matrix is the twin of Matrix<T>, FloatMatrix and Mask.
type matrix struct {
	data               address
	rows, cols, stride int32
	isBFloat16         int32
}

func matrixOf(t kernels.Tensor) matrix {
	return matrix{addressOf(t), int32(t.Rows), int32(t.Cols), int32(t.Stride), int32(oneIf(t.DType == kernels.BFloat16))}
}

// live is the twin of Live.
type live struct {
	count          address
	skip, capacity int32
}

// liveOf binds a live count to the number of rows that the op's tensors have.
func liveOf(l kernels.Live, capacity int) live {
	return live{addressOf(l.Count), int32(min(l.Skip, math.MaxInt32)), int32(capacity)}
}

// dropout is the twin of Dropout.
type dropout struct {
	keys            address
	salt, threshold uint32
	scale           float32
}

func dropoutOf(d kernels.Dropout) dropout {
	if d.Rate == 0 {
		return dropout{scale: 1}
	}
	return dropout{addressOf(d.Keys), d.Site * random.Step, uint32(float64(d.Rate) * (1 << 32)), 1 / (1 - d.Rate)}
}

// encode returns the bytes of a kernel argument. A [kernels.Tensor] becomes a matrix, a
// [kernels.Dropout] a dropout, an int a C int, and a []byte stays as it is. Anything else is copied
// as it lies in memory, where Go and C++ agree on the layout of sized numbers, bools, and arrays
// and structs of them.
func encode(argument any) ([]byte, error) {
	switch a := argument.(type) {
	case []byte:
		return a, nil
	case kernels.Tensor:
		argument = matrixOf(a)
	case kernels.Dropout:
		argument = dropoutOf(a)
	case int:
		if a != int(int32(a)) {
			return nil, fmt.Errorf("%d does not fit a kernel's 32-bit argument", a)
		}
		argument = int32(a)
	}
	kind := reflect.TypeOf(argument)
	if !isPlain(kind) {
		return nil, fmt.Errorf("a %v has no layout in common with C++", kind)
	}
	value := reflect.New(kind)
	value.Elem().Set(reflect.ValueOf(argument))
	return unsafe.Slice((*byte)(value.UnsafePointer()), kind.Size()), nil
}

func isPlain(kind reflect.Type) bool {
	switch kind.Kind() {
	case reflect.Bool, reflect.Int8, reflect.Uint8, reflect.Int16, reflect.Uint16, reflect.Int32, reflect.Uint32,
		reflect.Int64, reflect.Uint64, reflect.Float32, reflect.Float64:
		return true
	case reflect.Array:
		return isPlain(kind.Elem())
	case reflect.Struct:
		for field := range kind.Fields() {
			if !isPlain(field.Type) {
				return false
			}
		}
		return true
	default:
		return false
	}
}

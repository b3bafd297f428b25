//go:build cuda

package cuda

// #include <stdlib.h>
// #include "driver.h"
import "C"

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"
)

// A Module is compiled code on a GPU.
type Module struct {
	context *Context
	handle  C.CUmodule
}

// Load puts a binary on the GPU.
func (c *Context) Load(binary *Binary) (*Module, error) {
	if len(binary.Cubin) == 0 {
		return nil, errors.New("the binary to load is empty")
	}
	m := &Module{context: c}
	return create(c, m, func() error {
		var handle C.CUmodule
		err := check("cuModuleLoadData", C.cuModuleLoadData(&handle, address(binary.Cubin)))
		m.handle = handle
		return err
	}, c.afterWork(func() error { return check("cuModuleUnload", C.cuModuleUnload(m.handle)) }))
}

// Close waits for the context's work, and frees the module. Its functions, and graphs that launch them,
// can no longer be used.
func (m *Module) Close() error { return m.context.release(m) }

// A Function is a kernel.
type Function struct {
	module *Module
	handle C.CUfunction
	name   string
	sizes  []uintptr // of its parameters; nil if the driver cannot tell
}

// Function finds an extern "C" kernel, and allows it all the shared memory that a block can have.
func (m *Module) Function(name string) (*Function, error) {
	f := &Function{module: m, name: name}
	if err := m.context.use(f.find, m); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	return f, nil
}

func (f *Function) find() error {
	name := C.CString(f.name)
	defer C.free(unsafe.Pointer(name))
	var handle C.CUfunction
	if err := check("cuModuleGetFunction", C.cuModuleGetFunction(&handle, f.module.handle, name)); err != nil {
		return err
	}
	f.handle = handle
	f.sizes = parameterSizes(handle)
	var static C.int
	if err := check("cuFuncGetAttribute", C.cuFuncGetAttribute(&static, C.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle)); err != nil {
		return err
	}
	dynamic := C.int(f.module.context.device.SharedPerBlock) - static
	return check("cuFuncSetAttribute", C.cuFuncSetAttribute(handle, C.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, dynamic))
}

func parameterSizes(handle C.CUfunction) []uintptr {
	sizes := []uintptr{}
	for {
		switch size := C.espalier_parameter_size(handle, C.size_t(len(sizes))); size {
		case -1:
			return nil
		case 0:
			return sizes
		default:
			sizes = append(sizes, uintptr(size))
		}
	}
}

// Launch starts a kernel. Each argument is a number of fixed size (not an int), a bool, a [Pointer], or
// an array or struct of these, laid out as the kernel's parameter is; or it is [Tiles]. All are copied
// before Launch returns. Their sizes are checked, on drivers for CUDA 12.4 and later.
// An empty grid is an error.
func (s *Stream) Launch(f *Function, shape Shape, arguments ...any) error {
	if err := s.launch(f, shape, arguments); err != nil {
		return fmt.Errorf("kernel %s with %+v: %w", f.name, shape, err)
	}
	return nil
}

func (s *Stream) launch(f *Function, shape Shape, arguments []any) error {
	arguments, err := s.context.encodeTiles(arguments)
	if err != nil {
		return err
	}
	grid, gridErr := shape.Grid.extents()
	block, blockErr := shape.Block.extents()
	packed, offsets, packErr := pack(arguments)
	if err := errors.Join(gridErr, blockErr, packErr); err != nil {
		return err
	}
	if shape.Shared < 0 || shape.Shared > math.MaxInt32 {
		return errors.New("its shared memory is out of range")
	}
	sizes := make([]uintptr, len(arguments))
	for i := range sizes {
		sizes[i] = offsets[i+1] - offsets[i]
	}
	if f.sizes != nil && !slices.Equal(sizes, f.sizes) {
		return fmt.Errorf("its parameters have sizes %v, but the arguments have sizes %v", f.sizes, sizes)
	}
	return s.context.use(func() error {
		return check("cuLaunchKernel", C.espalier_launch(f.handle, (*C.uint)(&grid[0]), (*C.uint)(&block[0]),
			C.uint(shape.Shared), s.raw(), (*C.char)(address(packed)),
			(*C.size_t)(unsafe.Pointer(&offsets[0])), C.size_t(len(arguments))))
	}, s, f.module)
}

func (s *Stream) raw() C.CUstream { return C.CUstream(unsafe.Pointer(s.handle.C())) }

//go:build cuda

package gpu

import (
	"errors"
	"fmt"
	"time"

	"github.com/espalier/espalier/cuda"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/cublas"
)

// The exported methods of this file are for internal/kernelbench, which finds them through an interface.

// timeEach starts count pieces of work, each between two events, and returns their times. before, which
// is optional, runs ahead of each and is not timed.
func (d *device) timeEach(count int, before func() error, work func(int) error) (times []time.Duration, err error) {
	events := make([]*cuda.Event, 2*count)
	for i := range events {
		if events[i], err = d.context.NewEvent(); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, events[i].Close()) }()
	}
	for i := range count {
		if before != nil {
			err = before()
		}
		if err := errors.Join(err, d.stream.Record(events[2*i]), work(i), d.stream.Record(events[2*i+1])); err != nil {
			return nil, err
		}
	}
	err = d.stream.Wait()
	times = make([]time.Duration, count)
	for i := 0; i < count && err == nil; i++ {
		times[i], err = events[2*i+1].Since(events[2*i])
	}
	return times, err
}

// timeCold overwrites the L2 cache before each run. It writes far more than that takes, so that the host
// has queued the run by the time that the GPU is ready for it.
func (d *device) timeCold(runs int, run func() error) (times []time.Duration, err error) {
	bytes := max(512<<20, 4*int64(d.context.Device().L2Bytes))
	memory, err := d.context.Alloc(bytes)
	if err != nil {
		return nil, translate(err)
	}
	defer func() { err = errors.Join(err, memory.Close()) }()
	return d.timeEach(runs, func() error { return d.stream.Fill(memory.Pointer(), 0, bytes) }, func(int) error { return run() })
}

// TimeProgram launches the kernels one by one, as cuBLAS does, since a graph of so few would cost more.
// The program must have just run, so that its launches are up to date.
func (d *device) TimeProgram(compiled kernels.Program, runs int) ([]time.Duration, error) {
	return d.timeCold(runs, func() (err error) {
		for _, segment := range compiled.(*program).segments {
			for _, s := range segment.steps {
				err = errors.Join(err, d.launchAll(s))
			}
		}
		return err
	})
}

// FindCuBLAS must succeed before TimeCuBLAS is called.
func (d *device) FindCuBLAS() (name string, err error) {
	if d.cublas, err = cublas.Find(d.compiler); err != nil {
		return "", err
	}
	return d.cublas.Name, nil
}

// TimeCuBLAS times a product without its mask and epilogue. weights is a plain matrix of the operand type.
func (d *device) TimeCuBLAS(product kernels.Op, weights kernels.Tensor, runs int) (times []time.Duration, err error) {
	multiply, handle, err := d.inCuBLAS(product, weights)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, handle.Close()) }()
	return d.timeCold(runs, multiply)
}

// inCuBLAS returns a call that starts a product, and the handle to close afterwards.
func (d *device) inCuBLAS(product kernels.Op, weights kernels.Tensor) (func() error, *cublas.Handle, error) {
	view := func(t kernels.Tensor, transposed bool) cublas.Matrix {
		return cublas.Matrix{Data: cuda.Pointer(addressOf(t)), DType: t.DType, Rows: t.Rows, Cols: t.Cols, Stride: t.Stride, Transposed: transposed}
	}
	var a, b, c cublas.Matrix
	var beta float32
	switch op := product.(type) {
	case *kernels.Matmul:
		a, b, c = view(op.X, false), view(weights, true), view(op.Y, false)
	case *kernels.MatmulInputGrad:
		a, b, c = view(op.DY, false), view(weights, false), view(op.DX, false)
	case *kernels.MatmulWeightGrad:
		a, b, c, beta = view(op.DY, true), view(op.X, false), view(op.DW, false), 1
	default:
		return nil, nil, fmt.Errorf("cuBLAS has no %s", product.Name())
	}
	handle, err := d.cublas.NewHandle(d.stream)
	return func() error { return handle.Multiply(a, b, beta, c) }, handle, err
}

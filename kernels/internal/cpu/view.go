package cpu

// #include "runtime.h"
import "C"

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

// A float32View is a device that was opened at bf16, for programs whose products must not be rounded.
type float32View struct{ *device }

func (d *device) WithPrecision(precision kernels.Precision) (kernels.Target, error) {
	switch precision {
	case d.info.Precision:
		return d, nil
	case kernels.FP32:
		return float32View{d}, nil
	}
	return nil, fmt.Errorf("the CPU back end was opened at %v, and cannot change to %v", d.info.Precision, precision)
}

func (v float32View) Info() kernels.Info {
	info := v.info
	info.Precision, info.Automatic, info.Cache = kernels.FP32, false, kernels.Float32
	return info
}

// PackedBytes is for forms of its own: it cannot read those that the device has packed in pairs of bf16.
func (v float32View) PackedBytes(w kernels.Weights, use kernels.Use) int64 {
	unpaired := device{machine: v.machine}
	unpaired.machine.pairing = C.PAIRING_NONE
	return unpaired.PackedBytes(w, use)
}

func (v float32View) Compile(ops []kernels.Op, scratch kernels.Tensor) (kernels.Program, error) {
	compiled, err := v.device.Compile(ops, scratch)
	if err != nil {
		return nil, err
	}
	return float32Program{compiled.(*program)}, nil
}

// A float32Program changes its device's arithmetic for the length of a run. A device serves one goroutine.
type float32Program struct{ *program }

func (p float32Program) Run() error {
	machine := &p.device.machine
	defer func(usual C.struct_machine) { *machine = usual }(*machine)
	machine.bf16, machine.pairing = false, C.PAIRING_NONE
	return p.program.Run()
}

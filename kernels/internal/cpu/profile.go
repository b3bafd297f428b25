package cpu

// #include "runtime.h"
import "C"

import (
	"cmp"
	"slices"
	"time"

	"github.com/espalier/espalier/kernels"
)

// A label is what a profile knows of a call before it runs.
type label struct {
	op    string
	bytes float64
}

func newLabel(op kernels.Op, operands []kernels.Operand) label {
	l := label{op: op.Name()}
	for _, operand := range operands {
		t := operand.Tensor
		bytes := float64(t.Rows) * float64(t.Cols) * float64(t.DType.Bits()) / 8
		switch {
		case operand.Name == "Live":
			continue
		case operand.Name == "Table" || operand.Name == "DTable":
			continue // Only a few rows of it are touched.
		case operand.Access == kernels.Updates:
			bytes *= 2
		}
		l.bytes += bytes
	}
	return l
}

type profileKey struct {
	op      string
	variant *C.char
}

func (d *device) StartProfile() { d.profile = map[profileKey]*kernels.ProfileLine{} }

func (d *device) record(p *program) {
	for i, label := range p.labels {
		account := &p.calls[i].account
		key := profileKey{label.op, account.variant}
		line := d.profile[key]
		if line == nil {
			line = &kernels.ProfileLine{Op: label.op, Kernel: d.family.name}
			if account.variant != nil {
				line.Kernel += " " + C.GoString(account.variant)
			}
			d.profile[key] = line
		}
		line.Calls++
		line.Time += time.Duration(account.nanoseconds)
		line.Flops += float64(account.flops)
		if account.flops == 0 {
			line.Bytes += label.bytes * float64(account.live_share)
		}
	}
}

func (d *device) StopProfile() []kernels.ProfileLine {
	var lines []kernels.ProfileLine
	for _, line := range d.profile {
		lines = append(lines, *line)
	}
	d.profile = nil
	slices.SortFunc(lines, func(a, b kernels.ProfileLine) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Op, b.Op), cmp.Compare(a.Kernel, b.Kernel))
	})
	return lines
}

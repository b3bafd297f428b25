package main

import (
	_ "embed"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
)

//go:embed remember.cu
var rememberCUDA string

// remember is a gated running average: state[t] = keep[t]·state[t-1] + (1 − keep[t])·x[t], from zero.
var remember = nn.Op{
	Name: "remember", InputWidths: []int{width, width}, Width: width,
	Forward: forward, Backward: backward, CUDA: rememberCUDA,
}

func forward(in, out []kernels.Matrix) {
	x, keep, state := in[0], in[1], out[0]
	for col := range x.Cols {
		var held float32
		for t := range x.Rows {
			held = x.Row(t)[col] + keep.Row(t)[col]*(held-x.Row(t)[col])
			state.Row(t)[col] = held
		}
	}
}

func backward(in, out []kernels.Matrix) {
	x, keep, state, dState := in[0], in[1], in[2], in[3]
	dX, dKeep := out[0], out[1]
	for col := range x.Cols {
		var dHeld float32
		for t := x.Rows - 1; t >= 0; t-- {
			var before float32
			if t > 0 {
				before = state.Row(t - 1)[col]
			}
			dHeld += dState.Row(t)[col]
			dX.Row(t)[col] = dHeld * (1 - keep.Row(t)[col])
			dKeep.Row(t)[col] = dHeld * (before - x.Row(t)[col])
			dHeld *= keep.Row(t)[col]
		}
	}
}

// Package solve prunes linear layers, given the second moments of their input.
//
// With X for the input, a row for each token, and H = XᵀX, it looks for sparse weights V whose output XVᵀ is close to
// that of the dense weights W. Each method is one program on the device, in float32.
package solve

import (
	"errors"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/nn"
	"github.com/espalier/espalier/prune"
	"github.com/espalier/espalier/prune/calibrate/internal/transfer"
)

// A Method is a way to choose the mask, and to change the weights that it keeps.
type Method int

// The methods.
const (
	Wanda     Method = iota // Sun and others, 2023
	SparseGPT               // Frantar and Alistarh, 2023
	ADMM                    // Boža, 2024
	// RisingADMM starts with a low penalty, at which the mask moves freely, and raises it until the mask settles, as in
	// ALPS (Meng and others, 2024). Only it takes a Cross, a Correction or an Importance.
	RisingADMM
)

// A Problem is some matrices that share their input. Solving it overwrites all its slices.
type Problem struct {
	Method   Method
	Pattern  prune.Pattern
	Cols     int
	Tokens   int // the rows of X
	Matrices []*Matrix
	Hessian  []float32 // XᵀX; for Wanda, only its diagonal
	// Cross is optional. It is DᵀX, and makes the target the output of W for another input, D.
	Cross []float32
}

// A Matrix is one layer of a [Problem], and then its result.
type Matrix struct {
	Rows    int
	Weights []float32
	Mask    *bitmask.Mask // what it has pruned stays pruned
	Pruned  int64         // how many of the pattern's units are to be pruned in the end
	// Correction is optional, for all matrices or none. It is RᵀX, and adds R to the target.
	Correction []float32
	// Importance is optional. It says how much a squared error in each row's output costs.
	Importance []float32
}

// errNotFinite is the result of moments that are not finite.
var errNotFinite = errors.New("its inputs or its weights are not finite")

// A solver is the program for one problem. The matrices lie one below the other.
type solver struct {
	*Problem
	program
	rows          int
	weights, mask kernels.Tensor
	uploads       []func() error // run in order, before the program
	// The program works on weights that have been multiplied by both of these.
	rowScales, colScales []float32
}

func newSolver(target kernels.Target, p *Problem, memoryLimit int64) *solver {
	s := &solver{Problem: p, program: newProgram(target, memoryLimit)}
	for _, m := range p.Matrices {
		s.rows += m.Rows
	}
	s.weights, s.mask = s.reserve(kernels.Float32, s.rows, p.Cols), s.reserve(kernels.Bit, s.rows, p.Cols)
	switch p.Method {
	case Wanda:
		s.recordWanda()
	case SparseGPT:
		s.recordSparseGPT()
	case ADMM:
		s.recordADMM(publishedSchedule(p.Pattern))
	case RisingADMM:
		s.recordADMM(risingSchedule(p))
	}
	return s
}

// Plan returns the memory that a problem needs on a target that works in float32. Its slices need no content.
func Plan(target kernels.Target, p *Problem) (nn.Plan, error) {
	return newSolver(target, p, 0).session.Plan()
}

// Solve replaces the weights and the mask of each matrix. The device must work in float32.
func Solve(device kernels.Device, p *Problem, memoryLimit int64) (err error) {
	if !allFinite(p.Hessian) {
		return errNotFinite
	}
	s := newSolver(device, p, memoryLimit)
	if err := s.session.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.session.Close()) }()
	for _, upload := range s.uploads {
		if err := upload(); err != nil {
			return err
		}
	}
	err = s.eachMatrix(func(m *Matrix, first int) error {
		s.scale(m.Weights, first, 1, 1)
		return errors.Join(transfer.Write(s.weights.RowRange(first, m.Rows), m.Weights), transfer.WriteMask(s.mask.RowRange(first, m.Rows), m.Mask))
	})
	if err != nil {
		return err
	}
	if err := s.graph.Run(nil); err != nil {
		return err
	}
	return s.eachMatrix(func(m *Matrix, first int) error {
		err := errors.Join(transfer.Read(s.weights.RowRange(first, m.Rows), m.Weights), transfer.ReadMask(s.mask.RowRange(first, m.Rows), m.Mask))
		s.scale(m.Weights, first, -1, -1)
		if err == nil && !allFinite(m.Weights) {
			return errNotFinite
		}
		return err
	})
}

func allFinite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return v-v != 0 })
}

func (s *solver) eachMatrix(visit func(m *Matrix, firstRow int) error) error {
	first := 0
	for _, m := range s.Matrices {
		if err := visit(m, first); err != nil {
			return err
		}
		first += m.Rows
	}
	return nil
}

// scale multiplies rows, from first on, by powers of the solver's scales.
func (s *solver) scale(values []float32, first int, rowPower, colPower float64) {
	if s.colScales != nil {
		scaleBoth(values, raised(s.rowScales[first:], rowPower), raised(s.colScales, colPower))
	}
}

func raised(values []float32, power float64) []float32 {
	result := make([]float32, len(values))
	for i, value := range values {
		result[i] = float32(math.Pow(float64(value), power))
	}
	return result
}

func scaleBoth(values, rowScales, colScales []float32) {
	for r := range len(values) / len(colScales) {
		row, rowScale := values[r*len(colScales):][:len(colScales)], rowScales[r]
		for c, colScale := range colScales {
			row[c] *= rowScale * colScale
		}
	}
}

func (s *solver) diagonal() []float32 {
	diagonal := make([]float32, s.Cols)
	for c := range diagonal {
		diagonal[c] = s.Hessian[c*s.Cols+c]
	}
	return diagonal
}

// input plans a matrix that is written before the program runs.
func (s *solver) input(rows, cols int, values func() []float32) kernels.Tensor {
	t := s.reserve(kernels.Float32, rows, cols)
	s.uploads = append(s.uploads, func() error { return transfer.Write(t, values()) })
	return t
}

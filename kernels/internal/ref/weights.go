package ref

import (
	"fmt"
	"iter"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/quantize"
	"github.com/espalier/espalier/kernels"
)

func init() {
	register(convert)
	register(indexMask)
}

// placesOf yields each kept weight of a matrix, and the cell of its values that holds it. It holds the caller to
// starts that suit the mask, on which the other back ends rely.
func placesOf(w kernels.Weights) (iter.Seq2[cell, cell], error) {
	kept, first := bits(w.Mask), 0
	rows, cols := w.Shape()
	if w.Storage() == kernels.Kept {
		got := element.View[int32](bytesOf(w.Starts))
		first = int(got[0])
		for at, want := range startsOf(w.Mask) {
			if int(got[at.row*w.Starts.Stride+at.col]) != first+want {
				return nil, fmt.Errorf("the starts of a matrix [%d, %d] do not count the bits of its mask", rows, cols)
			}
		}
	}
	return func(yield func(weight, at cell) bool) {
		place := first
		for r, c := range cells(kernels.Tensor{Rows: rows, Cols: cols}) {
			if !kept.at(r, c) {
				continue
			}
			at := cell{r, c}
			if w.Storage() == kernels.Kept {
				at = cell{0, place}
			}
			place++
			if !yield(cell{r, c}, at) {
				return
			}
		}
	}, nil
}

// startsOf yields each entry of a mask's starts.
func startsOf(maskTensor kernels.Tensor) iter.Seq2[cell, int] {
	return func(yield func(cell, int) bool) {
		kept, count := bits(maskTensor), 0
		for r := range maskTensor.Rows {
			for segment := range kernels.StartsOf(1, maskTensor.Cols).Cols {
				if !yield(cell{r, segment}, count) {
					return
				}
				for c := segment * kernels.Segment; c < min((segment+1)*kernels.Segment, maskTensor.Cols); c++ {
					if kept.at(r, c) {
						count++
					}
				}
			}
		}
	}
}

func indexMask(_ *device, op *kernels.IndexMask) error {
	starts := element.View[int32](bytesOf(op.Starts))
	for at, start := range startsOf(op.Mask) {
		starts[at.row*op.Starts.Stride+at.col] = int32(start)
	}
	return nil
}

// expand returns a copy of a matrix in float32, with +0 for its pruned weights.
func expand(w kernels.Weights) (matrix, error) {
	if w.IsQuantized() {
		return dequantize(w)
	}
	dense, values := zeros(w.Shape()), floats(w.Values)
	places, err := placesOf(w)
	if err != nil {
		return dense, err
	}
	for weight, at := range places {
		dense.set(weight.row, weight.col, values.at(at.row, at.col))
	}
	return dense, nil
}

func zeros(rows, cols int) matrix {
	return matrix{wide: make([]float32, rows*cols), dtype: kernels.Float32, cols: cols, stride: cols}
}

func dequantize(w kernels.Weights) (matrix, error) {
	tiles, err := expand(w.Tiles())
	dense, scales := zeros(w.Shape()), floats(w.Quantization.Scales)
	for r, c := range cells(kernels.Tensor{Rows: w.Quantization.Rows, Cols: w.Quantization.Cols}) {
		band := r / quantize.Band
		dense.set(r, c, tiles.at(band, quantize.Place(r, c))*scales.at(band, quantize.ScalePlace(r, c)))
	}
	return dense, err
}

func convert(_ *device, op *kernels.Convert) error {
	from, err := expand(op.From)
	if err != nil {
		return err
	}
	places, err := placesOf(op.To)
	if err != nil {
		return err
	}
	to := floats(op.To.Values)
	for weight, at := range places {
		if at.col < op.To.Values.Cols {
			to.set(at.row, at.col, from.at(weight.row, weight.col))
		}
	}
	return nil
}

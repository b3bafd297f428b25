package ref

import (
	"fmt"
	"iter"

	"github.com/espalier/espalier/kernels"
)

// An image is where one lies among packed rows.
type image struct {
	first int
	size  [2]int
}

func (m image) end() int { return m.first + m.size[0]*m.size[1] }

// row returns the row of a pixel, or -1 if it lies outside.
func (m image) row(y, x int) int {
	if y < 0 || y >= m.size[0] || x < 0 || x >= m.size[1] {
		return -1
	}
	return m.first + y*m.size[1] + x
}

// pixels yields the line and column of each pixel.
func (m image) pixels() iter.Seq2[int, int] {
	return cells(kernels.Tensor{Rows: m.size[0], Cols: m.size[1]})
}

// An imagePair is an op's input image and its output.
type imagePair struct{ in, out image }

// liveImages reads and checks a geometry, for tensors with so many rows.
func liveImages(g kernels.Geometry, inRows, outRows int) ([]imagePair, error) {
	pairs := make([]imagePair, liveRows(g.Live, g.In.Rows))
	var last imagePair
	for i := range pairs {
		read := func(table kernels.Tensor) image {
			entry := vector[int32](table.RowRange(i, 1))
			return image{int(entry[0]), [2]int{int(entry[1]), int(entry[2])}}
		}
		follows := func(m, before image, rows int) bool {
			return m.first == before.end() && min(m.size[0], m.size[1]) > 0 && m.end() <= rows
		}
		p := imagePair{read(g.In), read(g.Out)}
		if !follows(p.in, last.in, inRows) || !follows(p.out, last.out, outRows) {
			return nil, fmt.Errorf("image %d is %+v, but must follow %+v within %d and %d rows, and not be empty", i, p, last, inRows, outRows)
		}
		pairs[i], last = p, p
	}
	return pairs, nil
}

// windowed is liveImages for an op with a window.
func windowed(g kernels.Geometry, w kernels.Window2D, inRows, outRows int) ([]imagePair, error) {
	pairs, err := liveImages(g, inRows, outRows)
	for i, p := range pairs {
		for axis, side := range p.in.size {
			if room := side + 2*w.Padding[axis] - w.Size[axis]; room < 0 || room/w.Stride[axis]+1 != p.out.size[axis] {
				return nil, fmt.Errorf("the window %+v does not turn image %d from %v into %v", w, i, p.in.size, p.out.size)
			}
		}
	}
	return pairs, err
}

// windows yields the row of each output pixel, with the input row of each of its taps, which is -1 in the padding.
func windows(pairs []imagePair, w kernels.Window2D) iter.Seq2[int, []int] {
	return func(yield func(row int, taps []int) bool) {
		for _, p := range pairs {
			for y, x := range p.out.pixels() {
				var taps []int
				for down, across := range (image{size: w.Size}).pixels() {
					taps = append(taps, p.in.row(y*w.Stride[0]-w.Padding[0]+down, x*w.Stride[1]-w.Padding[1]+across))
				}
				if !yield(p.out.row(y, x), taps) {
					return
				}
			}
		}
	}
}

// inputSums returns a row of zeros for each live input pixel.
func inputSums(pairs []imagePair, cols int) (sums [][]float64) {
	for _, p := range pairs {
		for range p.in.end() - p.in.first {
			sums = append(sums, make([]float64, cols))
		}
	}
	return sums
}

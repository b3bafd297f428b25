package ref

import (
	"fmt"
	"iter"

	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/kernels"
)

// A matrix reads and writes a tensor of any kind of float, and reads int8. One that was left out reads as zero.
type matrix struct {
	wide         []float32
	narrow       []uint16
	integers     []int8
	dtype        kernels.DType
	cols, stride int
}

func floats(t kernels.Tensor) matrix {
	m := matrix{dtype: t.DType, cols: t.Cols, stride: t.Stride}
	switch t.DType {
	case kernels.Float32:
		m.wide = element.View[float32](bytesOf(t))
	case kernels.BFloat16, kernels.Float16:
		m.narrow = element.View[uint16](bytesOf(t))
	case kernels.Int8:
		m.integers = element.View[int8](bytesOf(t))
	}
	return m
}

func (m matrix) at(r, c int) float64 {
	switch {
	case m.wide != nil:
		return float64(m.wide[r*m.stride+c])
	case m.narrow != nil:
		return float64(m.dtype.FromHalf(m.narrow[r*m.stride+c]))
	case m.integers != nil:
		return float64(m.integers[r*m.stride+c])
	}
	return 0
}

func (m matrix) set(r, c int, value float64) {
	if m.wide != nil {
		m.wide[r*m.stride+c] = float32(value)
	} else {
		m.narrow[r*m.stride+c] = m.dtype.ToHalf(float32(value))
	}
}

func (m matrix) add(r, c int, value float64) { m.set(r, c, m.at(r, c)+value) }

// put stores a value, or adds it to what is there.
func (m matrix) put(r, c int, value float64, accumulate bool) {
	if accumulate {
		value += m.at(r, c)
	}
	m.set(r, c, value)
}

func (m matrix) putRows(rows [][]float64, accumulate bool) {
	for r, row := range rows {
		for c, value := range row {
			m.put(r, c, value, accumulate)
		}
	}
}

// row returns a copy of row r.
func (m matrix) row(r int) []float64 {
	row := make([]float64, m.cols)
	for c := range row {
		row[c] = m.at(r, c)
	}
	return row
}

func (m matrix) setRow(r int, row []float64) {
	for c, value := range row {
		m.set(r, c, value)
	}
}

// rows returns a copy of count rows, from first on.
func (m matrix) rows(first, count int) [][]float64 {
	rows := make([][]float64, count)
	for r := range rows {
		rows[r] = m.row(first + r)
	}
	return rows
}

// A mask reads and writes a tensor of bits. One that was left out has every bit set.
type mask struct {
	words  []uint32
	stride int
}

func bits(t kernels.Tensor) mask {
	if t.IsZero() {
		return mask{}
	}
	return mask{element.View[uint32](bytesOf(t)), t.Stride / 32}
}

func (m mask) at(r, c int) bool { return m.words == nil || m.words[r*m.stride+c/32]>>(c%32)&1 == 1 }

func (m mask) set(r, c int, value bool) {
	word := &m.words[r*m.stride+c/32]
	*word &^= 1 << (c % 32)
	if value {
		*word |= 1 << (c % 32)
	}
}

// cleared zeroes a tensor of bits that an op is to write whole, and returns it.
func cleared(t kernels.Tensor) mask {
	for r := range t.Rows {
		clear(bytesOf(t.RowRange(r, 1)))
	}
	return bits(t)
}

// vector returns the elements of a tensor of one row.
func vector[T element.Number](t kernels.Tensor) []T { return element.View[T](bytesOf(t))[:t.Cols] }

func scalar(t kernels.Tensor) float64 { return floats(t).at(0, 0) }

// liveRows returns how many of an op's rows are in use.
func liveRows(live kernels.Live, rows int) int {
	if live.Count.IsZero() {
		return rows
	}
	return min(max(int(vector[int32](live.Count)[0])-live.Skip, 0), rows)
}

// indexes returns the first count elements of t, each of which must lie below limit.
func indexes(name string, t kernels.Tensor, count, limit int) ([]int, error) {
	checked := make([]int, count)
	for i, index := range vector[int32](t)[:count] {
		if index < 0 || int(index) >= limit {
			return nil, fmt.Errorf("%s[%d] is %d, but must be from 0 to %d", name, i, index, limit-1)
		}
		checked[i] = int(index)
	}
	return checked, nil
}

func dot(a, b []float64) float64 {
	sum := 0.0
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// addScaled adds scale·x to sum.
func addScaled(sum []float64, scale float64, x []float64) {
	for i := range sum {
		sum[i] += scale * x[i]
	}
}

func mean(x []float64) float64 {
	sum := 0.0
	for _, value := range x {
		sum += value
	}
	return sum / float64(len(x))
}

// A cell is the position of an element in a matrix.
type cell struct{ row, col int }

// cells yields the row and column of each element of t, row by row.
func cells(t kernels.Tensor) iter.Seq2[int, int] {
	return func(yield func(r, c int) bool) {
		for r := range t.Rows {
			for c := range t.Cols {
				if !yield(r, c) {
					return
				}
			}
		}
	}
}

package archive

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/espalier/espalier/internal/bitmask"
	"github.com/espalier/espalier/internal/element"
	"github.com/espalier/espalier/internal/fault"
	"github.com/espalier/espalier/internal/quantize"
	"github.com/espalier/espalier/nn/safetensors"
)

// What goes before the name of a matrix of int8 to name its other parts.
const (
	ScalesPrefix   = "state/scales/"
	TileMaskPrefix = "state/tiles/"
)

// A quantized value describes the parts of a matrix of int8.
type quantized struct {
	quantize.Shape
	values, scales, mask safetensors.Info
}

// newQuantized is for a matrix that keeps so many weights.
func newQuantized(name string, shape quantize.Shape, kept int64) quantized {
	bands := shape.Bands()
	q := quantized{
		Shape:  shape,
		values: safetensors.Info{Name: name, DType: safetensors.I8, Shape: []int{bands, shape.BandSize()}},
		scales: safetensors.Info{Name: ScalesPrefix + name, DType: safetensors.BF16, Shape: []int{bands, shape.BandScales()}},
	}
	if kept < int64(shape.Rows)*int64(shape.Cols) {
		q.mask = safetensors.Info{Name: TileMaskPrefix + name, DType: safetensors.U64, Shape: []int{bands, shape.BandSize() / quantize.TileSize}}
		q.values.Shape = []int{int(kept+quantize.TileSize-1)/quantize.TileSize*quantize.TileSize + quantize.Spare}
	}
	return q
}

func (q quantized) isPruned() bool { return q.mask.Name != "" }

// worthQuantizing is false for a matrix that would be mostly padding, or is too wide for the kernels.
func worthQuantizing(info safetensors.Info) bool {
	rows, cols := info.Matrix()
	return rows >= quantize.Band && cols >= quantize.Group && cols <= quantize.MostCols
}

// A band is some rows of a matrix, in the order of their tiles, with zeros for padding and for pruned weights.
type band struct {
	values []int8
	scales []uint16
}

// addQuantized rounds a matrix to int8. Each part reads the source anew.
func (e *exporter) addQuantized(info safetensors.Info, kept int64) {
	q := newQuantized(info.Name, quantize.Shape{Rows: info.Shape[0], Cols: info.Shape[1]}, kept)
	e.Quantized[info.Name] = [2]int(info.Shape)
	tileMask := func() (*bitmask.Mask, error) {
		mask, err := ReadMask(e.source, info)
		if err != nil || !q.isPruned() {
			return nil, err
		}
		tiles := bitmask.New(q.Bands(), q.BandSize())
		q.eachTileRow(func(row, col int) {
			moveFour(tiles.Row(row/quantize.Band), quantize.Place(row, col), mask.Row(row), col)
		})
		return tiles, nil
	}
	e.tensors = append(e.tensors, safetensors.Tensor{Info: q.scales, Write: func(w io.Writer) error {
		return q.eachBand(e.source, false, func(_ int, b band) error { return write(w, element.Bytes(b.scales)) })
	}}, safetensors.Tensor{Info: q.values, Write: func(w io.Writer) error {
		tiles, err := tileMask()
		if err != nil {
			return err
		}
		err = q.eachBand(e.source, true, func(index int, b band) error {
			if tiles == nil {
				return write(w, element.Bytes(b.values))
			}
			return write(w, tiles.Row(index).Squeeze(element.Bytes(b.values), 1))
		})
		if err != nil || tiles == nil {
			return err
		}
		return write(w, make([]byte, q.values.Elements()-kept))
	}})
	if q.isPruned() {
		e.tensors = append(e.tensors, safetensors.Tensor{Info: q.mask, Write: MaskTensor(info, tileMask).Write})
	}
}

func write(w io.Writer, data []byte) error {
	_, err := w.Write(data)
	return err
}

// eachTileRow visits the first of each four weights that lie together.
func (q quantized) eachTileRow(visit func(row, col int)) {
	for row := range q.Rows {
		for col := 0; col < q.Cols; col += quantize.TileCols {
			visit(row, col)
		}
	}
}

// moveFour copies four bits from one mask to another, where they were zero.
func moveFour(to bitmask.Row, at int, from bitmask.Row, first int) {
	to[at>>3] |= from[first>>3] >> (first & 7) & 15 << (at & 7)
}

// eachBand quantizes a matrix of floats, a band at a time. Without withValues it finds only the scales.
func (q quantized) eachBand(source *safetensors.File, withValues bool, use func(index int, b band) error) error {
	floats, err := source.Derive([]safetensors.Tensor{Converted(source, q.values.Name, safetensors.F32)})
	if err != nil {
		return err
	}
	b, row := band{make([]int8, q.BandSize()), make([]uint16, q.BandScales())}, 0
	for data, err := range floats.Rows(q.values.Name) {
		if err != nil {
			return err
		}
		col := 0
		for group := range slices.Chunk(element.View[float32](data), quantize.Group) {
			scale := quantize.Scale(group)
			if !(element.FromBFloat16(scale) <= math.MaxFloat32/math.MaxInt8) {
				return fault.Input("its row %d holds a weight that is not finite, which int8 cannot store: give --precision bf16 or fp32", row)
			}
			b.scales[quantize.ScalePlace(row, col)] = scale
			for i := 0; withValues && i < len(group); i++ {
				b.values[quantize.Place(row, col+i)] = quantize.Round(group[i], scale)
			}
			col += len(group)
		}
		if row++; row%quantize.Band == 0 || row == q.Rows {
			if err := use((row-1)/quantize.Band, b); err != nil {
				return err
			}
			clear(b.values)
			clear(b.scales)
		}
	}
	return nil
}

// expandQuantized checks the parts of a matrix of int8, and returns it in float32, which holds it exactly, with its mask.
// Even a matrix that keeps all has one, or the weights that were rounded to zero would be taken for pruned.
func expandQuantized(file *safetensors.File, name string, size [2]int) (weights, mask safetensors.Tensor, err error) {
	q, err := checkQuantized(file, name, quantize.Shape{Rows: size[0], Cols: size[1]})
	if err != nil {
		return weights, mask, err
	}
	parts := []safetensors.Tensor{file.Stored(name), file.Stored(q.scales.Name)}
	if q.isPruned() {
		parts = append(parts, file.Stored(q.mask.Name))
	}
	whole := safetensors.Info{Name: name, DType: safetensors.F32, Shape: size[:]}
	weights = safetensors.Tensor{Info: whole, Write: func(w io.Writer) error { return q.dequantize(w, file) }}
	mask = MaskTensor(whole, func() (*bitmask.Mask, error) {
		tiles, err := q.readTileMask(file)
		if tiles == nil {
			return bitmask.Full(q.Rows, q.Cols), err
		}
		kept := bitmask.New(q.Rows, q.Cols)
		q.eachTileRow(func(row, col int) {
			moveFour(kept.Row(row), col, tiles.Row(row/quantize.Band), quantize.Place(row, col))
		})
		return kept, nil
	})
	return safetensors.Encoded(weights, parts...), safetensors.Encoded(mask, parts...), nil
}

// checkQuantized sees to it that no kernel reads beyond a part.
func checkQuantized(file *safetensors.File, name string, shape quantize.Shape) (q quantized, err error) {
	if shape.Rows < 1 || shape.Rows > math.MaxInt32 || shape.Cols < 1 || shape.Cols > quantize.MostCols {
		return q, fmt.Errorf("%q cannot have the shape [%d, %d]", name, shape.Rows, shape.Cols)
	}
	kept := int64(shape.Rows) * int64(shape.Cols)
	if _, pruned := file.Lookup(TileMaskPrefix + name); pruned {
		q = newQuantized(name, shape, 0)
		if err := checkParts(file, q.mask); err != nil {
			return q, err
		}
		tiles, err := q.readTileMask(file)
		if err != nil {
			return q, err
		}
		if q.keepsPadding(tiles) {
			return q, fmt.Errorf("%q keeps weights that lie outside the shape [%d, %d]", q.mask.Name, shape.Rows, shape.Cols)
		}
		kept = tiles.Count()
	}
	q = newQuantized(name, shape, kept)
	return q, checkParts(file, q.values, q.scales)
}

func checkParts(file *safetensors.File, parts ...safetensors.Info) error {
	for _, want := range parts {
		if stored, _ := file.Lookup(want.Name); stored.DType != want.DType || !slices.Equal(stored.Shape, want.Shape) {
			return fmt.Errorf("it needs a tensor %q that is %s %v", want.Name, want.DType, want.Shape)
		}
	}
	return nil
}

func (q quantized) keepsPadding(tiles *bitmask.Mask) bool {
	for row := range q.Bands() * quantize.Band {
		first := q.Cols
		if row >= q.Rows {
			first = 0
		}
		for col := first; col < q.BandSize()/quantize.Band; col++ {
			if tiles.Row(row / quantize.Band).Has(quantize.Place(row, col)) {
				return true
			}
		}
	}
	return false
}

// readTileMask returns nil if nothing is pruned.
func (q quantized) readTileMask(file *safetensors.File) (*bitmask.Mask, error) {
	if !q.isPruned() {
		return nil, nil
	}
	bits, err := file.Bytes(q.mask.Name)
	if err != nil {
		return nil, err
	}
	return bitmask.FromBytes(q.Bands(), q.BandSize(), bits), nil
}

func (q quantized) dequantize(w io.Writer, file *safetensors.File) error {
	tiles, err := q.readTileMask(file)
	if err != nil {
		return err
	}
	scales, err := file.Float32s(q.scales.Name)
	if err != nil {
		return err
	}
	stored, err := file.Reader(q.values.Name)
	if err != nil {
		return err
	}
	source := bufio.NewReaderSize(stored, 1<<16)
	kept, values, weights := make([]byte, q.BandSize()), make([]byte, q.BandSize()), make([]float32, q.Cols)
	for row := 0; row < q.Rows && err == nil; row++ {
		index := row / quantize.Band
		if row%quantize.Band == 0 && tiles == nil {
			_, err = io.ReadFull(source, values)
		} else if row%quantize.Band == 0 {
			kept = kept[:tiles.Row(index).Count()]
			_, err = io.ReadFull(source, kept)
			tiles.Row(index).Spread(values, kept, 1)
		}
		for col := range weights {
			weights[col] = float32(int8(values[quantize.Place(row, col)])) * scales[index*q.BandScales()+quantize.ScalePlace(row, col)]
		}
		if err == nil {
			err = write(w, element.Bytes(weights))
		}
	}
	return err
}

package nn

import "github.com/espalier/espalier/kernels"

// pieceBytes is about how much of a tensor is on the host at once, so that saving or loading a model
// adds nothing to speak of to the process's memory.
const pieceBytes = 1 << 20

// rowBytes is the size of a row of t without its padding.
func rowBytes(t kernels.Tensor) int { return (t.Cols*t.DType.Bits() + 7) / 8 }

// inPieces calls visit for ranges of t's rows, with a buffer for each range's padded bytes.
func inPieces(t kernels.Tensor, visit func(first int, piece kernels.Tensor, data []byte) error) error {
	step := max(1, min(t.Rows, int(pieceBytes/t.StrideBytes())))
	data := make([]byte, int64(step)*t.StrideBytes())
	for first := 0; first < t.Rows; first += step {
		piece := t.RowRange(first, min(step, t.Rows-first))
		if err := visit(first, piece, data[:piece.Bytes()]); err != nil {
			return err
		}
	}
	return nil
}

// eachRow calls visit with each row of a piece, without its padding.
func eachRow(first int, piece kernels.Tensor, data []byte, visit func(index int, row []byte) error) error {
	for r := range piece.Rows {
		if err := visit(first+r, data[int64(r)*piece.StrideBytes():][:rowBytes(piece)]); err != nil {
			return err
		}
	}
	return nil
}

// readRows hands each row of t to use.
func readRows(t kernels.Tensor, use func(index int, row []byte) error) error {
	return inPieces(t, func(first int, piece kernels.Tensor, data []byte) error {
		if err := t.Buffer.Read(piece.Offset, data); err != nil {
			return err
		}
		return eachRow(first, piece, data, use)
	})
}

// writeRows has fill make each row of t, which must not be a range of a matrix's columns.
func writeRows(t kernels.Tensor, fill func(index int, row []byte) error) error {
	return inPieces(t, func(first int, piece kernels.Tensor, data []byte) error {
		err := eachRow(first, piece, data, func(index int, row []byte) error {
			err := fill(index, row)
			if spare := t.Cols % 8; t.DType == kernels.Bit && spare != 0 {
				row[len(row)-1] &= 1<<spare - 1
			}
			return err
		})
		if err != nil {
			return err
		}
		return t.Buffer.Write(piece.Offset, data)
	})
}

package census

import (
	"fmt"
	"io"

	"github.com/espalier/espalier/nn/safetensors"
)

// pieceBytes is a multiple of every element's size.
const pieceBytes = 1 << 20

var floatBytes = map[safetensors.DType]int{safetensors.F64: 8, safetensors.F32: 4, safetensors.F16: 2, safetensors.BF16: 2}

// eachPruned calls visit with the flat index of each pruned weight of a prunable tensor, in order.
func eachPruned(file *safetensors.File, info safetensors.Info, visit func(index int64)) error {
	if mask, masked := maskOf(file, info); masked {
		var rowStart, column int64
		columns := int64(info.Shape[1])
		return eachPiece(file, mask.Name, func(piece []byte) {
			for _, bits := range piece {
				for bit := range min(8, columns-column) {
					if bits>>bit&1 == 0 {
						visit(rowStart + column + bit)
					}
				}
				if column += 8; column >= columns {
					rowStart, column = rowStart+columns, 0
				}
			}
		})
	}
	var index int64
	size := floatBytes[info.DType]
	return eachPiece(file, info.Name, func(piece []byte) {
		for ; len(piece) > 0; piece, index = piece[size:], index+1 {
			bits := piece[size-1] << 1 // without the sign
			for _, lower := range piece[:size-1] {
				bits |= lower
			}
			if bits == 0 {
				visit(index)
			}
		}
	})
}

func eachPiece(file *safetensors.File, name string, use func([]byte)) error {
	reader, err := file.Reader(name)
	if err != nil {
		return err
	}
	buffer := make([]byte, min(pieceBytes, reader.Size()))
	for left := reader.Size(); left > 0; left -= pieceBytes {
		piece := buffer[:min(pieceBytes, left)]
		if _, err := io.ReadFull(reader, piece); err != nil {
			return fmt.Errorf("reading %q: %w", name, err)
		}
		use(piece)
	}
	return nil
}

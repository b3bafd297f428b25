package nn

import (
	"encoding/binary"

	"github.com/espalier/espalier/kernels"
)

// checksums is a session's program for [Session.Checksum].
type checksums struct {
	sums    kernels.Tensor // a row for the masks, and one for the weights
	program kernels.Program
}

func (c *checksums) compile(s *Session) (err error) {
	masks, weights := &kernels.Checksum{Sum: c.sums.RowRange(0, 1)}, &kernels.Checksum{Sum: c.sums.RowRange(1, 1)}
	for _, b := range s.modelBlocks {
		words := b.Values
		if each := 32 / words.DType.Bits(); each > 1 {
			words.DType, words.Cols, words.Stride = kernels.Float32, words.Cols/each, words.Stride/each
		}
		if words.Cols > 0 {
			weights.Tensors = append(weights.Tensors, words)
		}
		if !b.Mask.IsZero() {
			masks.Tensors = append(masks.Tensors, b.Mask)
		}
	}
	c.program, err = s.closeLater(s.device.Compile([]kernels.Op{s.bind(masks), s.bind(weights)}, kernels.Tensor{}))
	return err
}

// Checksum returns hashes of the model's masks and of its weights, from one pass over them on the
// device. The same bits in the same storage give the same hashes on every kind of device.
func (s *Session) Checksum() (masks, weights uint64, err error) {
	c := &s.checksums
	if err = s.settle(); err == nil && c.program == nil {
		err = c.compile(s)
	}
	if err == nil {
		err = c.program.Run()
	}
	if err != nil {
		return 0, 0, err
	}
	sums := make([]byte, c.sums.Bytes())
	err = c.sums.Buffer.Read(0, sums)
	return binary.LittleEndian.Uint64(sums), binary.LittleEndian.Uint64(sums[c.sums.StrideBytes():]), err
}

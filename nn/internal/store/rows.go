package store

import (
	"bufio"
	"io"

	"github.com/espalier/espalier/kernels"
)

// pieceBytes is about how much of a tensor is on the host at once, so that saving or loading a model
// adds nothing to speak of to the process's memory.
const pieceBytes = 1 << 20

// A Visitor is given each row in turn, without its padding, to read or to fill.
type Visitor func(index int, row []byte) error

// A span is rows that follow each other in a buffer.
type span struct {
	buffer       kernels.Buffer
	offset, size int64
	rows         int
	widest       int
	// extent returns the bytes of a row, and those of the padding after it.
	extent func(index int) (width, padding int)
}

func spanOf(t kernels.Tensor) span {
	width := (t.Cols*t.DType.Bits() + 7) / 8
	return span{t.Buffer, t.Offset, int64(t.Rows-1)*t.StrideBytes() + int64(width), t.Rows, int(t.StrideBytes()), func(index int) (int, int) {
		if index == t.Rows-1 {
			return width, 0
		}
		return width, int(t.StrideBytes()) - width
	}}
}

// ReadAt counts no byte of a read that fails, or the readers above it would use them and drop the error.
func (s span) ReadAt(data []byte, offset int64) (int, error) {
	if err := s.buffer.Read(offset, data); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (s span) WriteAt(data []byte, offset int64) (int, error) {
	return len(data), s.buffer.Write(offset, data)
}

func (s span) read(use Visitor) error {
	reader, row := bufio.NewReaderSize(io.NewSectionReader(s, s.offset, s.size), int(min(s.size, pieceBytes))), make([]byte, s.widest)
	for index := range s.rows {
		width, padding := s.extent(index)
		if _, err := io.ReadFull(reader, row[:width+padding]); err != nil {
			return err
		}
		if err := use(index, row[:width]); err != nil {
			return err
		}
	}
	return nil
}

func (s span) write(fill Visitor) error {
	writer, row := bufio.NewWriterSize(io.NewOffsetWriter(s, s.offset), int(min(s.size, pieceBytes))), make([]byte, s.widest)
	for index := range s.rows {
		width, padding := s.extent(index)
		if err := fill(index, row[:width]); err != nil {
			return err
		}
		if _, err := writer.Write(row[:width+padding]); err != nil {
			return err
		}
	}
	return writer.Flush()
}

// ReadRows hands each row of t to use.
func ReadRows(t kernels.Tensor, use Visitor) error { return spanOf(t).read(use) }

// WriteBytes fills t, which has no padding between its rows, from a reader.
func WriteBytes(t kernels.Tensor, from io.Reader) error {
	_, err := io.CopyBuffer(io.NewOffsetWriter(spanOf(t), t.Offset), from, make([]byte, pieceBytes))
	return err
}

// WriteRows has fill make each row of t, which must not be a range of a matrix's columns.
func WriteRows(t kernels.Tensor, fill Visitor) error { return spanOf(t).write(fill) }

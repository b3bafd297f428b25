//go:build cuda

package gpu

import (
	"cmp"
	"slices"

	"github.com/espalier/espalier/cuda"
)

// A step's inputs take a slot each, so the host can be several steps ahead before it waits.
const (
	stagingSlots = 128
	slotBytes    = 128 << 10
)

// staging is a ring of pinned memory through which every transfer passes. The host waits only when
// it comes round to a slot whose last copy has not ended.
type staging struct {
	stream *cuda.Stream
	slots  [stagingSlots]slot
	next   int
}

type slot struct {
	bytes  []byte
	copied *cuda.Event
	busy   bool
	reader *reader // whose bytes these are, if they come from the device
	target []byte  // where they belong
}

// A reader is a read that has been started.
type reader struct{ err error }

func newStaging(context *cuda.Context, stream *cuda.Stream) (*staging, error) {
	pinned, err := context.AllocPinned(stagingSlots * slotBytes)
	if err != nil {
		return nil, err
	}
	s := &staging{stream: stream}
	for i := range s.slots {
		s.slots[i].bytes = pinned.Bytes()[i*slotBytes:][:slotBytes]
		if s.slots[i].copied, err = context.NewEvent(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// settle waits for the slot's copy, and hands a reader its bytes or the error.
func (s *slot) settle() error {
	if !s.busy {
		return nil
	}
	err := s.copied.Wait()
	if s.reader != nil {
		copy(s.target, s.bytes)
		s.reader.err = cmp.Or(s.reader.err, err)
	}
	s.busy, s.reader, s.target = false, nil, nil
	return err
}

// transfer cuts data into pieces, and calls start with a free slot for each, and the piece's offset.
func (s *staging) transfer(data []byte, start func(free *slot, piece []byte, offset cuda.Pointer) error) error {
	var offset cuda.Pointer
	for piece := range slices.Chunk(data, slotBytes) {
		free := &s.slots[s.next]
		s.next = (s.next + 1) % stagingSlots
		if err := free.settle(); err != nil {
			return err
		}
		free.busy = true
		if err := start(free, piece, offset); err != nil {
			return err
		}
		if err := s.stream.Record(free.copied); err != nil {
			return err
		}
		offset += slotBytes
	}
	return nil
}

func (s *staging) write(to cuda.Pointer, data []byte) error {
	return s.transfer(data, func(free *slot, piece []byte, offset cuda.Pointer) error {
		return s.stream.Write(to+offset, free.bytes[:copy(free.bytes, piece)])
	})
}

func (s *staging) read(data []byte, from cuda.Pointer) (wait func() error) {
	r := &reader{}
	err := s.transfer(data, func(free *slot, piece []byte, offset cuda.Pointer) error {
		free.reader, free.target = r, piece
		return s.stream.Read(free.bytes[:len(piece)], from+offset)
	})
	return func() error {
		for i := range s.slots {
			if s.slots[i].reader == r {
				_ = s.slots[i].settle() // The reader gets the error.
			}
		}
		return cmp.Or(err, r.err)
	}
}

func (s *staging) settleAll() {
	for i := range s.slots {
		_ = s.slots[i].settle() // A reader gets the error, and closing the context repeats it.
	}
}

package kerneltest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/espalier/espalier/kernels"
)

// A session is a case, compiled for a device.
type session struct {
	layout           *builder
	buffer           kernels.Buffer
	packing, program kernels.Program
}

// open gives the ops of a layout a buffer, and compiles them.
func open(dev kernels.Device, layout *builder) (*session, error) {
	buffer, err := dev.Alloc(int64(len(layout.image)))
	if err != nil {
		return nil, err
	}
	for _, op := range slices.Concat(layout.packing, layout.ops) {
		for _, operand := range kernels.Operands(op) {
			operand.Tensor.Buffer = buffer
		}
	}
	s, scratch := &session{layout: layout, buffer: buffer}, layout.scratch
	if !scratch.IsZero() {
		scratch.Buffer = buffer
	}
	s.program, err = dev.Compile(layout.ops, scratch)
	if err == nil && layout.packing != nil {
		s.packing, err = dev.Compile(layout.packing, scratch)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

// run starts from an image, and returns the buffer's content after packing and after the ops. An
// image that was laid out for a peer differs only in the size of the scratch at its end.
func (s *session) run(image []byte) (packed, after []byte, err error) {
	packed = slices.Clone(s.layout.image)
	copy(packed, image)
	if err := s.buffer.Write(0, packed); err != nil {
		return nil, nil, err
	}
	if s.packing != nil {
		if err := errors.Join(s.packing.Run(), s.buffer.Read(0, packed)); err != nil {
			return nil, nil, fmt.Errorf("packing the weights: %w", err)
		}
	}
	after = make([]byte, len(packed))
	return packed, after, errors.Join(s.program.Run(), s.buffer.Read(0, after))
}

func (s *session) close() error {
	var err error
	for _, program := range []kernels.Program{s.packing, s.program} {
		if program != nil {
			err = errors.Join(err, program.Close())
		}
	}
	return errors.Join(err, s.buffer.Close())
}

// check runs the case on dev and on an oracle, and describes the first difference. With sameBits it
// allows none at all.
func (c testCase) check(dev, oracle kernels.Device, sameBits bool) (err error) {
	first := c.lay(dev, oracle, 0)
	name := fmt.Sprintf("%s, case %s", first.ops[0].Name(), c.name)
	tested, err := open(dev, first)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	defer func() { err = errors.Join(err, tested.close()) }()
	trusted, err := open(oracle, c.lay(oracle, dev, 0))
	if err != nil {
		return fmt.Errorf("%s, on the device compared with: %w", name, err)
	}
	defer func() { err = errors.Join(err, trusted.close()) }()

	var last []byte
	for round := range first.rounds {
		b := first
		if round > 0 {
			b = c.lay(dev, oracle, round)
			// Ops must cope with what an earlier round left in scratch and packed forms, as well as with garbage.
			for _, e := range b.opaqueExtents() {
				copy(e.of(b.image), e.of(last))
			}
		}
		b.sameBits = sameBits
		if last, err = b.runRound(tested, trusted); err != nil {
			return fmt.Errorf("%s, round %d (%d live): %w", name, round, b.liveRows, err)
		}
	}
	return nil
}

// runRound runs and judges one round, and returns what the device left.
func (b *builder) runRound(tested, trusted *session) ([]byte, error) {
	if b.err != nil {
		return nil, fmt.Errorf("preparing the inputs: %w", b.err)
	}
	_, want, err := trusted.run(b.image)
	if err != nil {
		return nil, fmt.Errorf("on the device compared with: %w", err)
	}
	packed, got, err := tested.run(b.image)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(b.checkResults(got, want), b.checkUntouched(packed, got)); err != nil {
		return nil, err
	}
	if b.round > 0 || b.sameBits {
		return got, nil
	}
	return got, b.repeat(tested, got)
}

// repeat runs the round again, with zeros for garbage in scratch and in the packed forms.
func (b *builder) repeat(tested *session, first []byte) error {
	image := slices.Clone(b.image)
	for _, e := range b.opaqueExtents() {
		clear(e.of(image))
	}
	_, second, err := tested.run(image)
	if err == nil {
		b.sameBits = true
		err = b.checkResults(second, first)
	}
	if err != nil {
		return fmt.Errorf("a second run does not repeat the first: %w", err)
	}
	return nil
}

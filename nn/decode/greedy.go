package decode

import (
	"context"
	"slices"

	"github.com/espalier/espalier/internal/special"
	"github.com/espalier/espalier/nn"
)

// search writes each piece's output, taking the likeliest token at every step.
func (t *Translator) search(ctx context.Context, batch []*piece) error {
	examples := make([]nn.Example, len(batch))
	for i, p := range batch {
		examples[i] = p.encoderInput()
	}
	if err := t.frame.Encode.Run(examples); err != nil {
		return err
	}
	for active := slices.Clone(batch); len(active) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		for i, p := range active {
			examples[i] = p.decoderInput()
		}
		if err := t.frame.Step.Run(examples[:len(active)]); err != nil {
			return err
		}
		chosen, err := t.next.Read()
		if err != nil {
			return err
		}
		going := active[:0]
		for i, token := range chosen.Int32s() {
			if p := active[i]; token != special.End {
				if p.output = append(p.output, token); len(p.output) < outputLimit(len(p.source)) {
					going = append(going, p)
				}
			}
		}
		active = going
	}
	return nil
}

func (p *piece) encoderInput() nn.Example {
	rows := make([]int32, len(p.source))
	for i := range rows {
		rows[i] = int32(p.sourceStart + i)
	}
	return nn.Example{ID: int64(p.owner), Tokens: map[string][]int32{inSource: p.source, inSourceAt: rows}}
}

func (p *piece) decoderInput() nn.Example {
	previous, position := int32(special.Begin), len(p.output)
	if position > 0 {
		previous = p.output[position-1]
	}
	one := func(value int) []int32 { return []int32{int32(value)} }
	return nn.Example{ID: int64(p.owner), Tokens: map[string][]int32{
		inPrevious: {previous}, inPosition: one(position),
		inPastAt: one(p.pastStart + position), inPastStart: one(p.pastStart), inPastLength: one(position + 1),
		inSourceStart: one(p.sourceStart), inSourceLength: one(len(p.source)),
	}}
}

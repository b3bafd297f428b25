package nn

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

// BinaryCrossEntropy returns the loss of each logit against its target, from 0 to 1: the sigmoid is part of
// it, and no logit overflows. [NewLoss] takes its [Sum] or [Mean] over [Columns].
func BinaryCrossEntropy(logits, targets Value) Value {
	const op = "binary crossentropy"
	if standIn, failed := refused(op, logits, targets); failed {
		return standIn
	}
	g := logits.rows.graph
	if logits.Width() != targets.Width() {
		return g.refuse(op, "the logits are %v, but the targets are %v", logits.tensor, targets.tensor)
	}
	if logits.rows.name == perExample || targets.rows.name == perExample {
		logits.rows.match("the loss", targets.rows) // or one row would stand for many
	} else {
		pairRows(op, "the loss", logits, targets)
	}
	logits = logits.as(kernels.Float32) // the gradient's two terms nearly cancel
	return Subtract(Softplus(logits), Multiply(logits, targets))
}

// MultiHot returns a row for each example, of width columns: 1 in those that its entries name, and 0 in the
// rest. The entry −1 names none, so that an example can be without labels though no input may be empty.
func (t Tokens) MultiHot(width int) Value {
	if standIn, failed := refused("multi-hot", t); failed {
		return standIn
	}
	g := t.rows.graph
	examples := g.exampleRows()
	if width < 1 {
		return g.refuse("multi-hot", "the result would be [%d, %d], but its width must be positive", examples.Rows, width)
	}
	g.inputs.checkShape(func(e Example) error {
		if lowest, highest := t.bounds(e); lowest < -1 || int(highest) >= width {
			return fmt.Errorf("its input %q has entries from %d to %d, but they must be from -1 to %d", t.name, lowest, highest, width-1)
		}
		return nil
	})
	shape := kernels.NewTensor(kernels.Float32, examples.Rows, width)
	return Value{&node{rows: examples, tensor: add(&g.inputs, shape, func(batch []Example, data []float32) {
		clear(data)
		entries := t.staged()
		for i, e := range batch {
			length := e.length(t.rows.name)
			for _, column := range entries[:length] {
				if column >= 0 {
					data[i*shape.Stride+int(column)] = 1
				}
			}
			entries = entries[length:]
		}
	})}}
}

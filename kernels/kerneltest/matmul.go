package kerneltest

import (
	"fmt"

	"github.com/espalier/espalier/kernels"
)

// The optional parts of a product. Each op takes those that it has.
const (
	withBias   = 1 << iota // Bias and DBias
	withGate               // ReLU and Gate
	withDrop               // Dropout
	withSum                // Residual and Accumulate
	withNarrow             // Y and DX have the operand type
	withWhole
	withUnrounded
)

type matmulCase struct {
	rows, in, out int
	mask          pattern
	parts         int
	live          liveness
}

func init() {
	for _, c := range []matmulCase{
		{1, 1, 1, unmasked, 0, whole},
		{7, 13, 5, pruned(50), withBias, varying},
		{1, 129, 67, pruned(30), withBias | withNarrow, varying},
		{17, 31, 33, unmasked, withBias | withGate | withNarrow, varying},
		{15, 33, 17, pruned(0), withDrop | withWhole, varying},
		{33, 63, 65, pruned(50), withBias | withDrop | withSum, varying},
		{16, 32, 16, pruned(100), withBias, varying},
		{63, 65, 31, pruned(98), withSum | withNarrow | withWhole, varying},
		{65, 17, 127, pruned(75), withBias | withGate | withDrop | withNarrow, varying},
		{129, 127, 129, pruned(50), withBias | withGate | withSum, whole},
		{128, 64, 128, unmasked, withNarrow, whole},
		{3, 1031, 9, pruned(90), withBias, varying},
		{5, 24, 1031, pruned(90), withBias | withSum, varying},
		{1100, 16, 24, pruned(50), withBias, once},
		{300, 32, 40, pruned(90), withBias | withDrop | withSum, few},
		{34, 128, 64, twoOfFour, withBias | withNarrow, once},
		{34, 192, 160, blocks(32, 64), withBias, once},
		{19, 70, 50, blocks(16, 16), withGate, varying},
		{20, 64, 48, changing, withBias | withSum, varying},
		{70, 128, 512, pruned(90), withBias | withGate | withDrop | withNarrow, once},
		{40, 512, 128, pruned(90), withBias | withDrop | withSum, once},
		{18, 72, 40, unmasked, withUnrounded, whole},
		{18, 72, 40, pruned(90), withUnrounded, whole},
		{20, 330, 200, blocks(64, 64), withBias | withSum, varying},
		{131, 262, 134, transposable, withBias | withGate | withDrop | withSum, once},
		{9, 75, 201, thinned(transposable), withNarrow, varying},
		{131, 150, 70, clustered, withBias | withSum, once},
	} {
		name := fmt.Sprintf("%dx%d→%d,%s", c.rows, c.in, c.out, c.mask.name)
		add(name, c.forward)
		add(name, c.inputGrad)
		add(name, c.weightGrad)
	}
	for _, c := range []matmulCase{
		{9, 101, 13, pruned(50), withBias | withSum, varying},
		{300, 21, 7, pruned(30), withBias | withWhole, whole},
		{300, 21, 7, pruned(30), withBias, whole},
		{35, 33, 70, pruned(0), withGate, once},
		{34, 17, 19, pruned(100), withBias, once},
		{40, 1100, 70, pruned(60), withBias | withNarrow, once},
		{34, 70, 530, pruned(60), withSum, once},
		{64, 300, 270, pruned(98), withBias, once},
	} {
		name := fmt.Sprintf("%dx%d→%d,%s,parts=%d", c.rows, c.in, c.out, c.mask.name, c.parts)
		addWithStorage(name, inKept, c.forward)
		addWithStorage(name, inKept, c.inputGrad)
		addWithStorage(name, inKept, c.weightGrad)
	}
	for _, h := range untrained[1:] {
		for _, c := range []matmulCase{{7, 301, 21, pruned(50), withBias, once}, {35, 70, 67, unmasked, withSum, once}} {
			name := fmt.Sprintf("%dx%d→%d,%s", c.rows, c.in, c.out, c.mask.name)
			addWithStorage(name, h, c.forward)
			addWithStorage(name, h, c.inputGrad)
		}
	}
	// Decoding has code for each small number of rows.
	for _, h := range append(untrained[:len(untrained):len(untrained)], storage{false, kernels.Int8}) {
		addWithStorage("decoding", h, func(b *builder) *kernels.Matmul {
			live := func(b *builder, rows int) kernels.Live { return b.liveAt(rows, 0, pick(b, 1, 2, 4, 13)) }
			return matmulCase{13, 150, 37, map[bool]pattern{true: pruned(60), false: unmasked}[h.kept], withGate | withNarrow, live}.forward(b)
		})
	}
	for _, c := range []matmulCase{
		{140, 64, 16, pruned(10), withDrop, whole},
		{2, 130, 33, pruned(100), withBias, whole},
		{3, 192, 20, pruned(0), withUnrounded, whole},
	} {
		addWithStorage(fmt.Sprintf("%dx%d→%d,%s", c.rows, c.in, c.out, c.mask.name), storage{true, kernels.Int8}, c.forward)
	}
	addWithStorage("nan", storage{false, kernels.Int8}, func(b *builder) *kernels.Matmul {
		op := matmulCase{3, 70, 16, unmasked, 0, whole}.forward(b)
		b.set(op.X, 1, 66, nan)
		b.nonFinite = true
		return op
	})
	add("relu-of-nan", func(b *builder) *kernels.Matmul {
		op := matmulCase{9, 16, 20, unmasked, withBias | withGate | withDrop, whole}.forward(b)
		b.set(op.Bias, 0, 3, nan)
		b.nonFinite = true
		return op
	})
}

func (c matmulCase) has(part int) bool { return c.parts&part != 0 }

// begin places what the three ops share.
func (c matmulCase) begin(b *builder) (kernels.Live, kernels.Weights) {
	b.unrounded = c.has(withUnrounded)
	// With 16-bit operands and no mask, a device rounds just what the reference does.
	b.mayRound = b.rounding.IsHalf() && b.unrounded && (b.operand == kernels.Float32 || c.mask.kept != nil)
	return c.live(b, c.rows), b.weights(c.out, c.in, c.mask)
}

func (c matmulCase) forward(b *builder) *kernels.Matmul {
	op := &kernels.Matmul{ReLU: c.has(withGate)}
	op.Live, op.W = c.begin(b)
	op.X = b.batch(b.operand, c.rows, c.in, b.inputsOf(op.W))
	if c.has(withBias) {
		op.Bias = b.matrix(1, c.out, b.normal)
	}
	if c.has(withDrop) {
		op.Dropout = b.dropout(0.3, c.rows)
	}
	if c.has(withSum) {
		op.Residual = b.batch(kernels.Float32, c.rows, c.out, b.normal)
	}
	op.Y = b.blank(b.float(c.has(withNarrow)), c.rows, c.out)
	// A sum next to zero may fall on either side of a ReLU.
	b.exactZeros = c.has(withDrop) && !op.ReLU
	return op
}

func (c matmulCase) inputGrad(b *builder) *kernels.MatmulInputGrad {
	op := &kernels.MatmulInputGrad{Accumulate: c.has(withSum)}
	op.Live, op.W = c.begin(b)
	b.mayRound = b.mayRound || op.W.IsQuantized() && b.rounding.IsHalf()
	op.DY = b.batch(b.operand, c.rows, c.out, b.factors(1))
	if c.has(withGate) {
		op.Gate = b.batch(b.operand, c.rows, c.in, b.gates())
		b.exactZeros = !op.Accumulate
	}
	op.DX = b.blank(b.float(c.has(withNarrow)), c.rows, c.in)
	if op.Accumulate {
		b.write(op.DX.RowRange(0, b.liveRows), kernels.Tensor{}, b.normal)
	}
	return op
}

func (c matmulCase) weightGrad(b *builder) *kernels.MatmulWeightGrad {
	op := &kernels.MatmulWeightGrad{Whole: c.has(withWhole)}
	op.Live, op.W = c.begin(b)
	op.DY = b.batch(b.operand, c.rows, c.out, b.factors(1))
	op.X = b.batch(b.operand, c.rows, c.in, b.factors(1))
	if op.Whole {
		op.DW = b.matrix(c.out, c.in, b.normal)
	} else {
		op.DW = b.like(op.W, b.normal)
	}
	if c.has(withBias) {
		op.DBias = b.matrix(1, c.out, b.normal)
	}
	return op
}

package gpu

import "github.com/espalier/espalier/kernels"

func init() { register(planPack) }

func planPack(p *plan, op *kernels.Pack) {
	var items []swept
	for _, weights := range op.Weights {
		if p.hasPacked(weights) {
			items = append(items, p.repacked(kernels.Parameter{Weights: weights}))
		}
	}
	p.sweep("pack.cu", "pack", p.sweepLists(items))
}

// PackedBytes is the size of a masked copy in the operand type. Float32 weights without a mask are
// used where they lie.
func (c chip) PackedBytes(rows, cols int, masked bool) int64 {
	if !masked && !c.tensorCores() {
		return 0
	}
	return kernels.NewTensor(c.operand, rows, cols).Bytes()
}

func (c chip) packedBytesOf(w kernels.Weights) int64 {
	return c.PackedBytes(w.Values.Rows, w.Values.Cols, !w.Mask.IsZero())
}

// hasPacked reports whether w has a packed form to keep up to date.
func (c chip) hasPacked(w kernels.Weights) bool { return !w.Packed.IsZero() && c.packedBytesOf(w) > 0 }

// packedOf is Values ⊙ Mask in the operand type, as products read it.
func (p *plan) packedOf(w kernels.Weights) matrix {
	need := p.packedBytesOf(w)
	if need == 0 {
		return matrixOf(w.Values)
	}
	if int64(w.Packed.Cols) < need {
		p.refuse("the packed form of %v has %d bytes, but needs %d", w.Values, w.Packed.Cols, need)
	}
	return matrixOf(kernels.NewTensor(p.operand, w.Values.Rows, w.Values.Cols).At(w.Packed.Buffer, w.Packed.Offset))
}

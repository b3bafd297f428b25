package kernels

// Checksum hashes the bits of tensors. Word w, at place c of row r of tensor t, gives
// Mix(w ⊕ Mix(Mix(Mix(t + 1) + r) + c·0x9E3779B9)), with the arithmetic of [Dropout], and Sum is the
// total of those, modulo 2⁶⁴. A change in one word always changes it.
type Checksum struct {
	Tensors []Tensor // float32 or bits
	Sum     Tensor   // int64 scalar
}

// Name returns "checksum".
func (*Checksum) Name() string { return "checksum" }

// Describe implements [Op].
func (op *Checksum) Describe(s *Signature) {
	for i := range op.Tensors {
		t, dtype := &op.Tensors[i], Float32
		if t.DType == Bit {
			dtype = Bit
		}
		s.Tensor(item("Tensors", i), t, Reads, dtype, t.Rows, t.Cols)
	}
	s.Tensor("Sum", &op.Sum, Writes, Int64, 1, 1)
}

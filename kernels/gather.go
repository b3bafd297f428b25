package kernels

// Gather computes Out[r] = dropout(Scale·(Table⊙Mask)[Index[r]] + Add[r]). Live indexes must lie in
// the table; whoever writes them checks that.
type Gather struct {
	Live    Live
	Table   Tensor // float32 [entries, cols]
	Mask    Tensor // bits [entries, cols], optional
	Index   Tensor // int32 [1, rows]
	Scale   float32
	Add     Tensor // float32 [rows, cols], optional
	Dropout Dropout
	Out     Tensor // float32 [rows, cols]
}

// Name returns "gather".
func (*Gather) Name() string { return "gather" }

// Describe implements [Op].
func (op *Gather) Describe(s *Signature) {
	rows, entries, cols := op.Index.Cols, op.Table.Rows, op.Table.Cols
	s.live(&op.Live)
	s.Tensor("Table", &op.Table, Reads, Float32, entries, cols)
	s.optional("Mask", &op.Mask, Reads, Bit, entries, cols)
	s.Tensor("Index", &op.Index, Reads, Int32, 1, rows)
	s.optional("Add", &op.Add, Reads, Float32, rows, cols)
	s.dropout(&op.Dropout, rows)
	s.Tensor("Out", &op.Out, Writes, Float32, rows, cols)
}

// GatherGrad adds Scale·DOut[r] to DTable[Index[r]] where the mask is set, for each live row.
type GatherGrad struct {
	Live  Live
	DOut  Tensor // float32 [rows, cols]
	Index Tensor // int32 [1, rows]
	// Order, int32 [1, rows], lists the live rows by index, and by row among equals. The rows of
	// one entry are then neighbours, and can be summed in a fixed order without atomics.
	Order  Tensor
	Scale  float32
	Mask   Tensor // bits [entries, cols], optional
	DTable Tensor // float32 [entries, cols]
	Starts Tensor // optional: the layout of DTable; see [Compact]
}

// Name returns "gather_grad".
func (*GatherGrad) Name() string { return "gather_grad" }

// Describe implements [Op].
func (op *GatherGrad) Describe(s *Signature) {
	rows, entries, cols := op.Index.Cols, op.DTable.Rows, op.DTable.Cols
	s.live(&op.Live)
	s.Tensor("DOut", &op.DOut, Reads, Float32, rows, cols)
	s.Tensor("Index", &op.Index, Reads, Int32, 1, rows)
	s.Tensor("Order", &op.Order, Reads, Int32, 1, rows)
	s.optional("Mask", &op.Mask, Reads, Bit, entries, cols)
	s.Tensor("DTable", &op.DTable, Updates, Float32, entries, cols)
	s.starts("Starts", &op.Starts, op.DTable, op.Mask)
}

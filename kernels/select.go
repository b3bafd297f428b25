package kernels

// Select flips an exact number of mask bits in each group of matrices, in place, by a radix select
// on their scores. Its scratch does not grow with the size of the matrices.
//
// The candidates are the kept weights that are not protected, and the Counts[g] with the lowest
// scores are cleared. With Grow they are the pruned ones that are not protected, and those with the
// highest scores are set. Among equals the earlier goes first: by part, then row, then column. A
// count above the number of candidates takes them all.
type Select struct {
	Scoring
	Parts  []SelectPart // in order of Group
	Counts Tensor       // int64 [1, groups], none negative
	// Scales, float32 [1, parts], is optional: each part's scores are multiplied by its scale.
	Scales Tensor
	Grow   bool
}

// A SelectPart is one matrix of a [Select].
type SelectPart struct {
	Scored
	Protect Tensor // bits [rows, cols], optional: 1 for a weight whose bit must not change
	Group   int    // from 0, with none left out
}

// Name returns "select".
func (*Select) Name() string { return "select" }

// Describe implements [Op].
func (op *Select) Describe(s *Signature) {
	s.scoring(&op.Scoring)
	s.Require(len(op.Parts) > 0, "there is nothing to select from")
	group := 0
	for i := range op.Parts {
		part, name := &op.Parts[i], item("Parts", i)
		s.scored(name, &part.Scored, op.Score, Updates)
		s.optional(name+".Protect", &part.Protect, Reads, Bit, part.Mask.Rows, part.Mask.Cols)
		s.Require(part.Group == group || i > 0 && part.Group == group+1,
			"%s is in group %d, but groups must count up from 0", name, part.Group)
		group = part.Group
	}
	s.Tensor("Counts", &op.Counts, Reads, Int64, 1, group+1)
	s.optional("Scales", &op.Scales, Reads, Float32, 1, len(op.Parts))
}

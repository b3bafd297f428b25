package kernels

// GradNorm computes the L2 norm of the gradients of all kept weights. It is not finite if one of
// them is not. It uses only Grad, Mask and Starts.
type GradNorm struct {
	Parameters []Parameter
	Norm       Tensor // float32 scalar
}

// Name returns "gradnorm".
func (*GradNorm) Name() string { return "gradnorm" }

// Describe implements [Op].
func (op *GradNorm) Describe(s *Signature) {
	for i := range op.Parameters {
		p, name := &op.Parameters[i], item("Parameters", i)
		s.Tensor(name+".Grad", &p.Grad, Reads, Float32, p.Grad.Rows, p.Grad.Cols)
		s.optional(name+".Mask", &p.Mask, Reads, Bit, p.Grad.Rows, p.Grad.Cols)
		s.starts(name+".Starts", &p.Starts, p.Grad, p.Mask)
	}
	s.Tensor("Norm", &op.Norm, Writes, Float32, 1, 1)
}

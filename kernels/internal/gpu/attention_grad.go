package gpu

import "github.com/espalier/espalier/kernels"

// termsBytes is the size of what the first kernel leaves the second, for each query and head.
const termsBytes = 16

func init() { register(planAttentionGrad) }

func planAttentionGrad(p *plan, op *kernels.AttentionGrad) {
	a := attentionOf(&op.Attention)
	a.dout, a.dq, a.dk, a.dv = matrixOf(op.DOut), matrixOf(op.DQ), matrixOf(op.DK), matrixOf(op.DV)
	a.terms = p.reserve(int64(op.Heads) * int64(op.Q.Rows) * termsBytes)
	p.attend("attention_grad_queries", a, a.queries)
	p.attend("attention_grad_keys", a, a.keys)
}

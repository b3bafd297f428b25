package cpu

// #include "runtime.h"
import "C"

import (
	"slices"
	"time"

	"github.com/espalier/espalier/kernels"
	"github.com/espalier/espalier/kernels/internal/custom"
)

func init() { register(bindCustom, nil) }

// A goCall is a call that has no kernel: the program leaves C for it.
type goCall struct {
	at int // among the program's calls
	op kernels.Custom
}

func bindCustom(p *program, op *kernels.Custom) C.struct_call {
	p.require(op.Go != nil, custom.NoGo)
	own := *op
	own.In, own.Out = slices.Clone(op.In), slices.Clone(op.Out)
	p.goCalls = append(p.goCalls, goCall{len(p.calls), own})
	return C.struct_call{}
}

func (p *program) runGo(call *goCall) {
	start := time.Now()
	custom.Run(&call.op, int(p.device.machine.threads), func(t kernels.Tensor) []byte {
		return t.Buffer.(*buffer).data[t.Offset:][:t.Bytes()]
	})
	p.calls[call.at].account = C.struct_account{nanoseconds: C.int64_t(time.Since(start)), live_share: 1}
}

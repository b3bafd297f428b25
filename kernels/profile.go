package kernels

import "time"

// A Profiler is a [Device] that can say where the time of its programs goes.
type Profiler interface {
	// StartProfile forgets any earlier figures, and times each op of each program from now on.
	StartProfile()
	// StopProfile ends the timing, and returns one line for each op and kernel, the longest first.
	StopProfile() []ProfileLine
}

// A ProfileLine sums up the calls of one op that one kernel served.
type ProfileLine struct {
	Op     string        `json:"op"`
	Kernel string        `json:"kernel"` // such as "avx512 sparse"
	Calls  int64         `json:"calls"`
	Time   time.Duration `json:"nanoseconds"`
	// Flops counts the arithmetic of products and attention as if nothing were pruned or hidden.
	Flops float64 `json:"flops,omitempty"`
	// Bytes is the size of the live part of the op's tensors, twice for those updated. A back end may
	// leave it out where there are Flops.
	Bytes float64 `json:"bytes,omitempty"`
}

//go:build cuda

package cuda

// #include "driver.h"
import "C"

// A Graph is recorded work, which one call replays with the same addresses and arguments.
type Graph struct {
	context *Context
	handle  C.CUgraphExec
}

// Capture records the work that record gives to the stream, without running it. While it does, nothing
// in the context may allocate, free or wait, and copies to and from the host must use [Pinned] memory.
// Load modules and find functions first.
func (s *Stream) Capture(record func() error) (*Graph, error) {
	c := s.context
	// Thread-local mode leaves other contexts, which have threads of their own, free to allocate.
	err := c.use(func() error {
		return check("cuStreamBeginCapture", C.cuStreamBeginCapture(s.raw(), C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
	}, s)
	if err != nil {
		return nil, err
	}
	recordErr := record()
	g := &Graph{context: c}
	return create(c, g, func() error {
		var captured C.CUgraph
		err := check("cuStreamEndCapture", C.cuStreamEndCapture(s.raw(), &captured))
		if err == nil {
			defer C.cuGraphDestroy(captured)
		}
		if recordErr != nil {
			return recordErr
		}
		if err != nil {
			return err
		}
		var handle C.CUgraphExec
		err = check("cuGraphInstantiate", C.cuGraphInstantiateWithFlags(&handle, captured, 0))
		g.handle = handle
		return err
	}, func() error { return check("cuGraphExecDestroy", C.cuGraphExecDestroy(g.handle)) })
}

// Replay starts a graph's work.
func (s *Stream) Replay(g *Graph) error {
	return s.context.use(func() error { return check("cuGraphLaunch", C.cuGraphLaunch(g.handle, s.raw())) }, s, g)
}

// Close frees the graph. A replay in progress still ends.
func (g *Graph) Close() error { return g.context.release(g) }

//go:build cuda

package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"gorgonia.org/cu"
)

var errClosed = errors.New("the CUDA context is closed")

// A Context is a GPU's primary context, and the locked thread that makes every driver call for it. Its
// methods, and those of what it owns, may be called from any goroutine.
type Context struct {
	device Device
	mutex  sync.Mutex // held for the length of a call
	calls  chan func() error
	done   chan error
	// owned maps each open resource to the call that frees it. Other users of the primary context
	// may keep it alive, so Close cannot leave that to the driver.
	owned map[any]func() error
}

// Open makes a context on the GPU with this index. It fails as [Devices] does.
func Open(index int) (*Context, error) {
	list, err := Devices()
	if err != nil {
		return nil, err
	}
	if index < 0 || index >= len(list) {
		return nil, fmt.Errorf("%w at cuda:%d: the last one is cuda:%d", ErrNoGPU, index, len(list)-1)
	}
	c := &Context{device: list[index], calls: make(chan func() error), done: make(chan error), owned: map[any]func() error{}}
	go serve(c.calls, c.done)
	err = c.do(func() error {
		primary, err := cu.Device(index).RetainPrimaryCtx()
		if err != nil {
			return named("cuDevicePrimaryCtxRetain", err)
		}
		return named("cuCtxSetCurrent", cu.SetCurrentContext(primary))
	})
	if err != nil {
		close(c.calls)
		return nil, err
	}
	return c, nil
}

// serve never unlocks its thread, so the thread ends with it, and no other goroutine inherits the context.
func serve(calls <-chan func() error, done chan<- error) {
	runtime.LockOSThread()
	for call := range calls {
		done <- call()
	}
}

func (c *Context) do(call func() error) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.owned == nil {
		return errClosed
	}
	c.calls <- call
	return <-c.done
}

// use is do for a call on resources, which must be open: the real driver may crash on a freed handle.
func (c *Context) use(call func() error, resources ...any) error {
	return c.do(func() error {
		for _, resource := range resources {
			if c.owned[resource] == nil {
				return fmt.Errorf("the %T is closed, or belongs to another context", resource)
			}
		}
		return call()
	})
}

// create runs a call that makes a resource, and notes how to free it.
func create[T any](c *Context, resource *T, call, free func() error) (*T, error) {
	err := c.do(func() error {
		err := call()
		if err == nil {
			c.owned[resource] = free
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return resource, nil
}

// release frees a resource, unless that has been done.
func (c *Context) release(resource any) error {
	err := c.do(func() error {
		free := c.owned[resource]
		if free == nil {
			return nil
		}
		delete(c.owned, resource)
		return free()
	})
	if errors.Is(err, errClosed) {
		return nil
	}
	return err
}

// Device describes the context's GPU.
func (c *Context) Device() Device { return c.device }

// Wait returns when the work of each of the context's streams has ended. After a kernel's fault it fails,
// as does every later call on that GPU, and only a new process is sure to recover.
func (c *Context) Wait() error { return c.do(c.synchronize) }

// synchronize avoids cuCtxSynchronize, which would spoil a capture by another user of the primary context.
func (c *Context) synchronize() error {
	for resource := range c.owned {
		if stream, ok := resource.(*Stream); ok {
			if err := stream.synchronize(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close waits for the work in progress, and frees the context with all that it still owns. Like every
// Close in this package, it does nothing the second time.
func (c *Context) Close() error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.owned == nil {
		return nil
	}
	c.calls <- func() error {
		var first error
		// Graphs go first: a module must not be unloaded while a graph still holds its kernels.
		for _, onlyGraphs := range []bool{true, false} {
			for resource, free := range c.owned {
				if _, graph := resource.(*Graph); graph || !onlyGraphs {
					delete(c.owned, resource)
					first = cmp.Or(first, free())
				}
			}
		}
		return errors.Join(first, named("cuDevicePrimaryCtxRelease", cu.Device(c.device.Index).ReleasePrimaryCtx()))
	}
	err := <-c.done
	close(c.calls)
	c.owned = nil
	return err
}

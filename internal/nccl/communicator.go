package nccl

/*
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"time"
	"unsafe"
)

// errAborted is what a communicator answers once it has been aborted.
var errAborted = errors.New("the NCCL communicator was aborted")

// A Communicator is one rank's end. None of its calls into NCCL blocks, and they take turns, which NCCL asks
// of a communicator that may be aborted. Err and Abort may be called from any goroutine.
type Communicator struct {
	library *Library
	mutex   sync.Mutex
	// handle is nil once aborted. It lies in C's memory, where NCCL's threads may still look after Start.
	handle *C.ncclComm_t
}

// Start begins to join the other ranks, with the GPU whose primary context is current on this thread.
// [Communicator.Settle] waits for them. The communicator must in the end be aborted.
func (l *Library) Start(id ID, rank, size int) (*Communicator, error) {
	if err := configure(); err != nil {
		return nil, err
	}
	c := &Communicator{library: l, handle: (*C.ncclComm_t)(C.malloc(C.size_t(unsafe.Sizeof(C.ncclComm_t(nil)))))}
	*c.handle = nil
	result := C.espalier_nccl_start(l.functions, c.handle, (*C.ncclUniqueId)(unsafe.Pointer(&id)), C.int(rank), C.int(size))
	if err := l.check("ncclCommInitRankConfig", result, *c.handle); err != nil {
		return nil, errors.Join(err, c.Abort())
	}
	return c, nil
}

// call reports whether NCCL goes on with the call in the background.
func (c *Communicator) call(name string, call func(C.ncclComm_t) C.ncclResult_t) (inProgress bool, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.handle == nil {
		return false, errAborted
	}
	result := call(*c.handle)
	return result == C.ncclInProgress, c.library.check(name, result, *c.handle)
}

func (c *Communicator) poll() (inProgress bool, err error) {
	return c.call("NCCL", func(handle C.ncclComm_t) C.ncclResult_t { return C.espalier_nccl_state(c.library.functions, handle) })
}

// Err returns the error that NCCL has met in the background, if any.
func (c *Communicator) Err() error {
	_, err := c.poll()
	return err
}

// Settle waits until the host's part of the last call has ended, or the communicator is aborted.
func (c *Communicator) Settle() error {
	// Queuing a sum takes less time than the shortest sleep, and meeting the other ranks takes seconds.
	for start := time.Now(); ; {
		if inProgress, err := c.poll(); !inProgress {
			return err
		}
		if time.Since(start) < time.Millisecond {
			runtime.Gosched()
		} else {
			time.Sleep(time.Millisecond)
		}
	}
}

// An Array is Count float32 values on the device.
type Array struct {
	Address uintptr
	Count   int64
	Root    int // the rank that gets the sums of a [Reduce], or gives the values of a [Broadcast]
}

// A Collective is one of NCCL's operations.
type Collective C.espalier_nccl_collective

// The collectives.
const (
	AllReduce Collective = C.ESPALIER_ALL_REDUCE
	Reduce    Collective = C.ESPALIER_REDUCE
	Broadcast Collective = C.ESPALIER_BROADCAST
)

var collectiveNames = [...]string{AllReduce: "ncclAllReduce", Reduce: "ncclReduce", Broadcast: "ncclBroadcast"}

// Queue gives a CUstream the work of a collective on each of the arrays, in place, as one group, which NCCL
// launches together. It returns when the work is in the stream, so that an event can follow it.
func (c *Communicator) Queue(stream unsafe.Pointer, collective Collective, arrays ...Array) error {
	cArrays := make([]C.espalier_nccl_array, len(arrays))
	for i, array := range arrays {
		cArrays[i] = C.espalier_nccl_array{address: C.uintptr_t(array.Address), count: C.size_t(array.Count), root: C.int(array.Root)}
	}
	inProgress, err := c.call(collectiveNames[collective], func(handle C.ncclComm_t) C.ncclResult_t {
		return C.espalier_nccl_queue(c.library.functions, handle, C.espalier_nccl_collective(collective),
			unsafe.SliceData(cArrays), C.size_t(len(cArrays)), stream)
	})
	if inProgress {
		return c.Settle()
	}
	return err
}

// Abort ends the sums that are under way, which leaves their values undefined, and frees the communicator.
// It is the only way to free one, since ncclCommDestroy waits for the other ranks.
func (c *Communicator) Abort() error {
	c.mutex.Lock()
	handle := c.handle
	c.handle = nil
	c.mutex.Unlock()
	defer C.free(unsafe.Pointer(handle))
	if handle == nil || *handle == nil {
		return nil
	}
	return c.library.check("ncclCommAbort", C.espalier_nccl_abort(c.library.functions, *handle), nil)
}

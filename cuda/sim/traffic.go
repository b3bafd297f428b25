package sim

// #include <dlfcn.h>
//
// static int count_traffic(int on, void *counted) {
//   int (*function)(int, void *) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "sim_count_traffic");
//   return function ? function(on, counted) : -1;
// }
import "C"

import (
	"testing"
	"unsafe"
)

// Accesses sums up the memory instructions of one kind.
type Accesses struct {
	Requests int64 // instructions, each of one warp
	// Transactions are passes through the banks of shared memory, or 32-byte sectors of global memory.
	Transactions int64
	// Least is what Transactions would be with no bank conflict, or with each request's bytes side by side.
	Least int64
}

// Excess is the number of bank conflicts, or of sectors that better coalescing would spare.
func (a Accesses) Excess() int64 { return a.Transactions - a.Least }

// Traffic is what kernels asked of memory. An atomic counts as a load and a store.
type Traffic struct {
	// In shared memory: plain accesses, ldmatrix, and what cp.async writes.
	SharedLoads, SharedStores, MatrixLoads, AsyncStores Accesses
	// In global memory: plain accesses, and what cp.async reads.
	GlobalLoads, GlobalStores, AsyncLoads Accesses
}

// CountTraffic counts the accesses of the kernels that run during work. Kernels run only when something
// waits for them, so wait for earlier ones first, and for its own within work.
func CountTraffic(t testing.TB, work func()) (traffic Traffic) {
	t.Helper()
	turn := func(on C.int) { control(t, func() C.int { return C.count_traffic(on, unsafe.Pointer(&traffic)) }) }
	turn(1)
	defer turn(0)
	work()
	return traffic
}

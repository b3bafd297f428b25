// Package gpu is the CUDA back end.
//
// An op has two files. Its planner (gather.go) turns shapes and a chip into scratch memory and a
// list of launches; that is pure Go, so memory can be planned with no GPU. Its kernels (gather.cu)
// are embedded as source and compiled for the GPU at hand. The device, which needs the build tag
// cuda, captures the launches of a program in one CUDA graph.
//
// Kernel arguments are Go values with the layout of their C++ twins: arguments.go mirrors
// common.cuh, and list.go mirrors list.cuh.
package gpu

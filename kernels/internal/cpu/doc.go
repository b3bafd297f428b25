// Package cpu is the CPU back end: each op in C, on a pool of threads.
//
// An op's Go file turns it into the arguments (ops.h) of the kernel in the C file of the same name.
// A program is an array of such calls, run in one cgo call. Each kernel is written once, over
// vector.h, and compiled for every instruction set; [Open] picks among them.
package cpu

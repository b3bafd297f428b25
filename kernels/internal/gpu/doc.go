// Package gpu is the CUDA back end.
//
// An op has two files. Its planner (gather.go) turns shapes and a chip into scratch memory and a
// list of launches; that is pure Go, so memory can be planned with no GPU. Its kernels (gather.cu)
// are embedded as source and compiled for the GPU at hand. The device, which needs the build tag
// cuda, captures the launches of a program in one CUDA graph.
//
// Kernel arguments are Go values with the layout of their C++ twins: arguments.go mirrors
// common.cuh, and list.go mirrors list.cuh.
//
// # Matrix products
//
// Whenever masks or weights are set from outside a step, a kernel counts each mask's kept weights and empty tiles, and tests
// whether it is 2:4. The host gives each matrix the form in which a step is estimated to be fastest: dense, tile lists, 2:4 or
// compressed rows. Each product then takes the cheapest variant in matmul_variants.go that its shape and form allow, and a
// graph whose kernels have changed is captured again. The plan has room for the largest form, so nothing is allocated. Where a
// result has too few tiles to fill the chip, several blocks share each sum, and a second kernel adds their parts in a fixed order.
//
// Weights in kept storage, or of 8 or 16 bits, have no packed form. Unless they are dense and of the operand type, each product
// first expands them into scratch memory. A forward product of a few rows reads 8 and 16 bits directly, in matmul_stored.cu.
//
// sm_70 and sm_75 have no cp.async, so their kernel fetches the next tile into registers while it multiplies this one. Later
// chips emulate the mma of sm_70, so its speed there says nothing about a V100's.
//
// # Attention
//
// As in FlashAttention-2, a block keeps some queries and streams the keys and values past them. The gradient takes one kernel
// for the queries and one for the keys and values. Both compute the scores again, so that every sum has a fixed order without
// atomics. attention_decode.cu serves one query a sequence, and attention_plain.cu what tensor cores cannot take.
package gpu

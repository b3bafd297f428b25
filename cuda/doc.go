// Package cuda is the part of NVIDIA's driver API and run-time compiler that espalier needs.
//
// [Devices] and [Compiler] are in every build. Contexts, and all that they own, need the build tag
// cuda, with this package's include folder and then the toolkit's on CGO_CFLAGS. Such a binary still
// starts on a machine with no driver: the driver and NVRTC are both loaded at run time.
//
// Kernels are CUDA C++ source, and may include "ptx.cuh", whose opening comment lists what they may
// use, and for sm_90a "hopper.cuh".
// Package [github.com/espalier/espalier/cuda/sim] runs them without a GPU.
package cuda

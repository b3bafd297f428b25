// Package sim runs CUDA kernels on the CPU, for tests.
//
// It builds stand-ins for libcuda.so.1, NVRTC and NCCL with the host's C++ compiler, and puts them on the
// loader's path, so the code under test is the code that runs on a GPU. It is stricter than a GPU, and
// says nothing about speed. It needs Linux, and the code under test needs the build tag cuda.
//
// A package's tests use it through [Main], and a child process through [Env]. By default cuda:0 is an
// sm_90 and cuda:1 an sm_75, and their names start with "Simulated".
package sim

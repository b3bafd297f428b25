// What comes before a user's own source. It is a public contract (see kernels.Custom), so it shares nothing
// with our other headers.
#pragma once

// One example's rows of a tensor.
struct Matrix {
  float *data;
  int rows, cols, stride;

  __device__ __forceinline__ float &operator()(int row, int col) const {
    return data[static_cast<long long>(row) * stride + col];
  }
};

// blockIdx.x is the example, and the blocks along y share it.
__device__ __forceinline__ int thread_index() {
  return blockIdx.y * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ int thread_count() {
  return gridDim.y * blockDim.x;
}

namespace espalier {

// The twins of live in arguments.go, and of sequences in custom.go.
struct Examples {
  const int *count;
  int skip, capacity;

  __device__ __forceinline__ bool live() const {
    return !count || static_cast<long long>(blockIdx.x) + skip < *count;
  }
};

struct Sequences {
  float *data;
  const int *start, *length;
  int cols, stride;

  __device__ __forceinline__ Matrix example() const {
    return {data + static_cast<long long>(start[blockIdx.x]) * stride, length[blockIdx.x], cols, stride};
  }
};

}  // namespace espalier

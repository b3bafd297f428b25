// Column sums in a fixed order. A block is split into teams of equal width. The teams take different
// rows, and within each a thread has four neighbouring columns.
#pragma once
#include "common.cuh"

// A load that gives zeros unless it is wanted. Under an `if`, each load of a batch would be waited for
// before the next began; this one compiles to a predicate, so they are all in flight at once.
template <typename T>
__device__ __forceinline__ void load_if(bool wanted, const Matrix<T> &m, long long row, int col,
                                        float (&values)[4]) {
  load(m, row, wanted ? col : m.cols, values);
}

template <int N>
__device__ __forceinline__ void add_to(float (&sums)[N], const float (&terms)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) {
    sums[i] += terms[i];
  }
}

// Gives each thread of the first team the sum over its column in all teams, whose number is a power of
// two. The whole block calls it. `shared` has a place for each thread, and is free again on return.
__device__ __forceinline__ void sum_teams(float (&sums)[4], unsigned width, float4 *shared) {
  for (unsigned half = blockDim.x / 2; half >= width; half /= 2) {
    if (threadIdx.x >= half && threadIdx.x < 2 * half) {
      shared[threadIdx.x] = make_float4(sums[0], sums[1], sums[2], sums[3]);
    }
    __syncthreads();
    if (threadIdx.x < half) {
      const float4 other = shared[threadIdx.x + half];
      add_to(sums, {other.x, other.y, other.z, other.w});
    }
  }
  __syncthreads();
}

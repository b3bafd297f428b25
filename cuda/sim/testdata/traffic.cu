// Kernels of one warp whose bank conflicts and sectors are known. Lane i takes element i · stride.
#include "ptx.cuh"

#define KERNEL(name) extern "C" __global__ void name(uint4 *data, int stride)

__device__ __forceinline__ uint4 *shared_rows() {
  extern __shared__ __align__(16) uint4 rows[];
  return rows;
}

template <typename T>
__device__ __forceinline__ void there_and_back(uint4 *data, int stride) {
  T *here = reinterpret_cast<T *>(shared_rows()) + threadIdx.x * stride;
  T *there = reinterpret_cast<T *>(data) + threadIdx.x * stride;
  *here = *there;
  __syncthreads();
  *there = *here;
}

KERNEL(move_2) {
  there_and_back<uint16_t>(data, stride);
}
KERNEL(move_4) {
  there_and_back<uint32_t>(data, stride);
}
KERNEL(move_8) {
  there_and_back<uint2>(data, stride);
}
KERNEL(move_16) {
  there_and_back<uint4>(data, stride);
}

// The host's compiler takes these vectors apart.
KERNEL(members) {
  const int i = threadIdx.x * stride;
  const uint4 in = data[i];
  shared_rows()[i] = make_uint4(in.w + 1, in.z + 1, in.y + 1, in.x + 1);
  __syncthreads();
  const uint4 out = shared_rows()[i];
  data[i] = make_uint4(out.y + 1, out.x + 1, out.w + 1, out.z + 1);
}

KERNEL(fragments) {
  const int i = threadIdx.x * stride;
  cp_async_16(shared_rows() + i, data + i);
  cp_async_commit();
  cp_async_wait<0>();
  __syncthreads();
  uint32_t four[4], two[2];
  ldmatrix_x4(four, shared_rows() + i);
  ldmatrix_x2_trans(two, shared_rows() + i);
}

// 40 words in turns of 32, so that most lanes miss the second.
KERNEL(ragged_loop) {
  for (int i = threadIdx.x; i < 40; i += 32) {
    reinterpret_cast<int *>(data)[i * stride] = i;
  }
}

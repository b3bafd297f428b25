// Each kernel runs some wrappers of hopper.cuh on registers or bytes that the host lays out.
#include "hopper.cuh"

extern __shared__ __align__(1024) uint4 shared[];

// Gives the bytes of a tile as they lie in shared memory, and then with the swizzle undone.
extern "C" __global__ void copy_tile(const __grid_constant__ TensorMap map, int row, int col, int chunks,
                                     uint4 *out) {
  uint64_t *landed = reinterpret_cast<uint64_t *>(shared + chunks);
  if (threadIdx.x == 0) {
    mbarrier_init(landed, 1);
    fence_proxy_async();
    mbarrier_arrive_and_expect(landed, 16 * chunks);
    tma_load(shared, map, row, col, landed);
  }
  __syncthreads();
  mbarrier_wait(landed, 0);
  for (int i = threadIdx.x; i < chunks; i += blockDim.x) {
    out[i] = shared[i];
    out[chunks + i] = shared[tile_offset(16 * i) / 16];
  }
}

// One warpgroup hands numbers to two others, through one word, with the registers moved the same way.
extern "C" __global__ void __launch_bounds__(384, 1) relay(int rounds, int *out) {
  uint64_t *full = reinterpret_cast<uint64_t *>(shared), *empty = full + 1;
  int *word = reinterpret_cast<int *>(full + 2);
  if (threadIdx.x == 0) {
    mbarrier_init(full, 1);
    mbarrier_init(empty, 256);
  }
  __syncthreads();
  if (threadIdx.x < 128) {
    shrink_registers<40>();
    for (int i = 0; i < rounds && threadIdx.x == 0; i++) {
      mbarrier_wait(empty, (i + 1) % 2);
      *word = i * i;
      mbarrier_arrive(full);
    }
  } else {
    grow_registers<232>();
    for (int i = 0; i < rounds; i++) {
      mbarrier_wait(full, i % 2);
      out[(threadIdx.x - 128) * rounds + i] = *word;
      mbarrier_arrive(empty);
    }
  }
}

constexpr int tile_chunks = 1024;  // room for 128 by 64 values

struct Problem {
  const uint4 *tiles;  // A's and then B's, as they are to lie in shared memory
  int a_start, b_start;
  const uint4 *pairs;  // A, if it is sparse
  const uint32_t *places;
  float *sums;
  uint64_t *descriptors;
};

// Adds one product to the sums twice, in two groups. An operand that does not run deep has 64 terms.
template <int Count, bool ARunsDeep, bool BRunsDeep, int Selector>
__device__ __forceinline__ void multiply(const Problem &problem) {
  for (int i = threadIdx.x; i < 2 * tile_chunks; i += blockDim.x) {
    shared[i] = problem.tiles[i];
  }
  fence_proxy_async();
  __syncthreads();
  const uint64_t a = wgmma_descriptor(shared, ARunsDeep ? 16 : 64 * 128) + problem.a_start;
  const uint64_t b = wgmma_descriptor(shared + tile_chunks, BRunsDeep ? 16 : 64 * 128) + problem.b_start;
  const uint32_t places = problem.places[threadIdx.x];
  const uint4 pairs = problem.pairs[threadIdx.x];
  float sums[Count];
#pragma unroll
  for (int i = 0; i < Count; i++) {
    sums[i] = problem.sums[threadIdx.x * Count + i];
  }
  wgmma_fence(sums);
#pragma unroll
  for (int group = 0; group < 2; group++) {
    if constexpr (Selector < 0) {
      wgmma_k16<ARunsDeep, BRunsDeep>(sums, a, b);
    } else {
      wgmma_sparse_k32<Selector>(sums, pairs, b, places);
    }
    wgmma_commit();
  }
  wgmma_wait<1>();
  wgmma_wait<0>(sums);
#pragma unroll
  for (int i = 0; i < Count; i++) {
    problem.sums[threadIdx.x * Count + i] = sums[i];
  }
  if (threadIdx.x == 0) {
    problem.descriptors[0] = a - shared_address(shared) / 16;
    problem.descriptors[1] = b - shared_address(shared + tile_chunks) / 16;
  }
}

#define PRODUCT_KERNEL(name, ...)                                           \
  extern "C" __global__ void __launch_bounds__(128) name(Problem problem) { \
    multiply<__VA_ARGS__>(problem);                                         \
  }

PRODUCT_KERNEL(deep_by_deep, 64, true, true, -1)
PRODUCT_KERNEL(deep_by_wide, 64, true, false, -1)
PRODUCT_KERNEL(wide_by_wide, 64, false, false, -1)
PRODUCT_KERNEL(eight_columns, 4, false, true, -1)
PRODUCT_KERNEL(sparse_first_lanes, 64, true, true, 0)
PRODUCT_KERNEL(sparse_last_lanes, 64, true, true, 1)

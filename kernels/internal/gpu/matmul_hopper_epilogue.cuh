// A warpgroup's sums, and their way from the registers of wgmma to an epilogue.
//
// wgmma multiplies a left operand by a right one. Only the left can be sparse, so with SPARSE the weights
// are on the left, and the sums are the transpose of the result.
#pragma once

#include "matmul.cuh"

constexpr bool is_sparse = SPARSE;
constexpr int group_warps = 4;
constexpr int group_side = 128;  // of a warpgroup's square of sums
constexpr int half_side = 64;    // the rows of one wgmma
// A warp has 16 rows of each half. With SPARSE, they are neighbours in the result.
constexpr int warp_side = is_sparse ? 32 : 16;

// A quarter of a warp's sums, the way round that the result has them. wgmma leaves a thread two sums here and
// there; by way of a slab, a warp gets runs of a row, and so moves whole sectors of global memory.
struct Slab {
  static constexpr int cols = is_sparse ? 32 : 64;
  static constexpr int row_lanes = cols / 4;
  static constexpr int row_step = warp_size / row_lanes;
  using Rows = Patch<8>;

  alignas(16) float values[32 * 32];

  // Runs of eight are permuted, so that the lanes of a store, which go down four rows or four pairs of rows,
  // keep off each other's banks. There is no room for padding. `row` and `col` are constants, kept apart from
  // the lane's own steps so that a few addresses in registers serve every access.
  __device__ __forceinline__ float *at(int row, int col, int down, int across) {
    constexpr int period = is_sparse ? 8 : 4;
    const int near_row = row % period + down;
    const int near = near_row * cols + ((col % 32 + across) ^ near_row % period / (period / 4) * 8);
    return &values[near] + (row / period * period * cols + col / 32 * 32);
  }

  // A quarter is 64 columns of one half of wgmma's sums, or with SPARSE 32 columns of both.
  template <int Quarter>
  __device__ __forceinline__ void put(const float (&sums)[2][64], int lane) {
#pragma unroll
    for (int i = 0; i < 32; i += 2) {
      const int left = i / 2 % 2 * 8, right = i / 4 * 8;
      if (is_sparse) {
        const float *pair = &sums[i / 16][16 * Quarter + i % 16];
        float *first = at(right % 32, left + i / 16 * 16, lane % 4 * 2, lane / 4);
        first[0] = pair[0];
        first[cols] = pair[1];
      } else {
        const float *pair = &sums[Quarter / 2][Quarter % 2 * 32 + i];
        *reinterpret_cast<float2 *>(at(left, right, lane / 4, lane % 4 * 2)) = make_float2(pair[0], pair[1]);
      }
    }
  }

  // `row` and `col` are the slab's corner in the result.
  __device__ __forceinline__ Rows take(int row, int row_end, int col, int lane) {
    const int down = lane / row_lanes, across = lane % row_lanes * 4;
    Rows patch = {row + down, row_step, row_end, col + across, {}};
#pragma unroll
    for (int i = 0; i < 8; i++) {
      unpack(*reinterpret_cast<const float4 *>(at(i * row_step, 0, down, across)), patch.values[i]);
    }
    return patch;
  }
};

// A thread's sums in each half of its warpgroup's square.
struct Sums {
  float products[2][64];
  float rows[2][4];  // A·1, in each column

  // `row` is this warp's first.
  __device__ __forceinline__ void deliver_rows(const Product &product, const Epilogue &epilogue,
                                               int row) const {
    const int lane = threadIdx.x % warp_size;
    if (lane % 4 == 0) {
#pragma unroll
      for (int i = 0; i < 4; i++) {
        deliver_row_sum(product, epilogue, row + i / 2 * half_side + i % 2 * 8 + lane / 4,
                        rows[i / 2][i % 2 * 2]);
      }
    }
  }

  // `row` and `col` are this warp's first. The loop stays rolled, so that the epilogue is compiled once.
  __device__ __forceinline__ void deliver_products(const Product &product, const Epilogue &epilogue,
                                                   Slab &slab, int row_end, int row, int col) const {
    const int lane = threadIdx.x % warp_size;
#pragma unroll 1
    for (int quarter = 0; quarter < 4; quarter++) {
      if (quarter == 0) {
        slab.put<0>(products, lane);
      } else if (quarter == 1) {
        slab.put<1>(products, lane);
      } else if (quarter == 2) {
        slab.put<2>(products, lane);
      } else {
        slab.put<3>(products, lane);
      }
      __syncwarp();
      const int down = is_sparse ? quarter * 32 : quarter / 2 * 64, across = is_sparse ? 0 : quarter % 2 * 64;
      Slab::Rows patch = slab.take(row + down, row_end, col + across, lane);
      __syncwarp();
      deliver(product, epilogue, patch);
    }
  }
};

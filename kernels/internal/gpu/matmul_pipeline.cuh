// The main loop and the way out that the mma.sync kernels share.
#pragma once

#include "matmul.cuh"

// Where this warp's Rows×Cols begin in its block's tile, on which Across warps stand side by side.
template <int Rows, int Cols, int Across>
struct WarpCorner {
  int row, col;

  __device__ __forceinline__ WarpCorner() {
    const int warp = threadIdx.x / warp_size;
    row = warp / Across * Rows;
    col = warp % Across * Cols;
  }
};

// Sums `tiles` depth tiles, from the last to the first, and leaves shared memory free. Operands pass through
// STAGES buffers of shared memory, filled by cp.async, and then through two sets of fragments, so that
// neither latency meets the tensor cores. Work has:
//
//   steps, stage_bytes              the parts in which a tile is multiplied, and its size
//   start_last(stage)               starts to copy the last tile
//   start_first_operand(stage, exists), start_second_operand(stage, exists)
//                                   start to copy the tile before the one that was started last
//   read(stage, step), add(step)    load a part's fragments, and multiply them
template <typename Work>
__device__ __forceinline__ void run_pipeline(Work &work, int tiles, unsigned char *shared) {
  constexpr int steps = Work::steps;
  constexpr int stage_bytes = Work::stage_bytes;
  static_assert(steps % 2 == 0 && STAGES >= 3,
                "the two sets of fragments take turns, and loads run two tiles ahead");
  work.start_last(shared);
  cp_async_commit();
#pragma unroll
  for (int stage = 1; stage < STAGES - 1; stage++) {
    work.start_first_operand(shared + stage * stage_bytes, stage < tiles);
    work.start_second_operand(shared + stage * stage_bytes, stage < tiles);
    cp_async_commit();
  }
  cp_async_wait<STAGES - 2>();
  __syncthreads();

  int reading = 0;
  int writing = (STAGES - 1) * stage_bytes;
  work.read(shared, 0);
#pragma unroll 1
  for (int left = tiles; left > 0; left--) {
#pragma unroll
    for (int step = 0; step < steps; step++) {
      if (step == steps - 1) {
        // Past this barrier the next tile has arrived, and every warp has read all of this one.
        cp_async_commit();
        cp_async_wait<STAGES - 2>();
        __syncthreads();
        writing = reading;
        reading = reading == (STAGES - 1) * stage_bytes ? 0 : reading + stage_bytes;
      }
      work.read(shared + reading, (step + 1) % steps);
      if (step == 0) {
        work.start_first_operand(shared + writing, left >= STAGES);
      }
      if (step == steps / 2 - 1) {
        work.start_second_operand(shared + writing, left >= STAGES);
      }
      work.add(step);
    }
  }
  cp_async_wait<0>();
  __syncthreads();
}

// Hands on a warp's sums, 16 rows at a time. mma leaves a thread two sums here and there; by way of a slab
// in shared memory, a warp gets whole rows, and so moves whole sectors of global memory.
// put(slab, i) writes the ith 16 rows. Padding keeps its stores off each other's banks.
template <int Slabs, int Cols, int Padding, typename Put>
__device__ __forceinline__ void deliver_slabs(const Product &product, const Epilogue &epilogue, int row,
                                              int row_end, int col, unsigned char *shared, Put put) {
  constexpr int row_lanes = Cols / 4;
  constexpr int row_step = warp_size / row_lanes;
  const int lane = threadIdx.x % warp_size;
  auto &slab = reinterpret_cast<float (*)[16][Cols + Padding]>(shared)[threadIdx.x / warp_size];

  // The loop stays rolled, so that the epilogue is compiled once. Registers cannot be indexed at run
  // time, so the inner one tries each index in turn.
#pragma unroll 1
  for (int wanted = 0; wanted < Slabs; wanted++) {
#pragma unroll
    for (int i = 0; i < Slabs; i++) {
      if (i == wanted) {
        put(slab, i);
      }
    }
    __syncwarp();
    Patch<16 / row_step> patch = {
        row + 16 * wanted + lane / row_lanes, row_step, row_end, col + lane % row_lanes * 4, {}};
#pragma unroll
    for (int i = 0; i < 16 / row_step; i++) {
      unpack(*reinterpret_cast<const float4 *>(&slab[i * row_step + lane / row_lanes][lane % row_lanes * 4]),
             patch.values[i]);
    }
    __syncwarp();
    deliver(product, epilogue, patch);
  }
}

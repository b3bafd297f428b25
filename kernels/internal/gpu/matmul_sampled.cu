// The weight gradient at the kept weights only, from the forward product's segments. See matmul.cuh.
//
// 32 rows of both operands lie in shared memory, transposed, so that a column fills the banks. A warp has a
// segment, and a lane a few of its weights. Lanes start at different places in their columns and go round,
// so they never meet in a bank, whichever columns those are.
#include "form_rows.cuh"
#include "matmul.cuh"

constexpr int warps = THREADS / warp_size;
constexpr int warps_across = TILE_COLS / segment_depth;
constexpr int lane_weights = 8;  // in one pass over the terms
static_assert(is_weight_grad && TILE_DEPTH == 32 && warps == TILE_ROWS / segment_side * warps_across &&
                  16 * warps == TILE_ROWS + TILE_COLS,
              "a warp takes one segment, and copies 16 columns");

using Column = float[TILE_DEPTH];

// The jth four values that this lane takes of a column.
__device__ __forceinline__ void read_round(const Column &column, int j, float (&values)[4]) {
  unpack(*reinterpret_cast<const float4 *>(&column[(threadIdx.x + j) % 8 * 4]), values);
}

__device__ __forceinline__ float add_dot(const Column &a, const Column &b, int j, float sum) {
  float lefts[4], rights[4];
  read_round(a, j, lefts);
  read_round(b, j, rights);
#pragma unroll
  for (int i = 0; i < 4; i++) {
    sum = fmaf(lefts[i], rights[i], sum);
  }
  return sum;
}

__device__ __forceinline__ float add_values(const Column &column, int j, float sum) {
  float values[4];
  read_round(column, j, values);
  return sum + ((values[0] + values[1]) + (values[2] + values[3]));
}

extern "C" __global__ void __launch_bounds__(THREADS, 1) matmul(Product product, Epilogue epilogue) {
  __shared__ __align__(16) Column columns[TILE_ROWS + TILE_COLS];  // of A, and then of B
  const Share<TILE_ROWS, TILE_COLS, TILE_DEPTH> share(product);
  const int warp = threadIdx.x / warp_size;
  const int lane = threadIdx.x % warp_size;
  const int row = warp / warps_across * segment_side;
  const int col = warp % warps_across * segment_depth;
  const SegmentTable table(product.index, share.extent.rows, share.extent.cols);
  const Segment segment = table.at(share.row + row, share.col + col);

  const bool copies_a = 16 * warp < TILE_ROWS;
  const Matrix<Operand> copied = copies_a ? product.a.as<Operand>() : product.b.as<Operand>();
  const int copied_col = 16 * warp + (copies_a ? share.row : share.col - TILE_ROWS);
  const Matrix<float> result = product.partials ? product.partial(blockIdx.y) : epilogue.dw;

  // A segment that is over a quarter full takes the block through the terms again.
  int done = 0;
  do {
    const bool sums_row = done == 0 && share.sums_rows(epilogue) && threadIdx.x < TILE_ROWS;
    const int left = segment.count - done - lane;
    int entries[lane_weights];
#pragma unroll
    for (int i = 0; i < lane_weights; i++) {
      entries[i] = warp_size * i < left ? table.entries()[segment.start + done + warp_size * i + lane] : 0;
    }
    float sums[lane_weights] = {};
    float row_sum = 0.0f;
    for (int term = share.first; term < share.end; term += TILE_DEPTH) {
      __syncthreads();
      stage_transposed(copied, term, share.end, copied_col, &columns[16 * warp], 0);
      __syncthreads();
      // Unrolled, this loop would have all its addresses kept in registers.
#pragma unroll 1
      for (int j = 0; j < TILE_DEPTH / 4; j++) {
#pragma unroll
        for (int i = 0; i < lane_weights; i++) {
          if (warp_size * i < segment.count - done) {
            sums[i] = add_dot(columns[row + entries[i] / segment_depth],
                              columns[TILE_ROWS + col + entries[i] % segment_depth], j, sums[i]);
          }
        }
        if (sums_row) {
          row_sum = add_values(columns[threadIdx.x], j, row_sum);
        }
      }
    }

    if (sums_row) {
      deliver_row_sum(product, epilogue, share.row + threadIdx.x, row_sum);
    }
#pragma unroll
    for (int i = 0; i < lane_weights; i++) {
      if (warp_size * i < left) {
        float &to = result.row(share.row + row +
                               entries[i] / segment_depth)[share.col + col + entries[i] % segment_depth];
        to = product.partials ? sums[i] : to + sums[i];
      }
    }
    done += warp_size * lane_weights;
  } while (__syncthreads_or(done < segment.count));
}

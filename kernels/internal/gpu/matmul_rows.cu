// The forward product and the input gradient from compressed rows, with work for kept weights only. See
// matmul.cuh.
//
// A panel of 64 terms lies in shared memory with its rows side by side. A warp has 16 columns of the result,
// and a lane four rows, so each kept weight costs the warp one read of shared memory with no conflict.
#include "form_rows.cuh"
#include "matmul.cuh"

constexpr int warps = THREADS / warp_size;
static_assert(!is_weight_grad && TILE_ROWS == 4 * warp_size && TILE_COLS == warps * segment_side &&
                  TILE_DEPTH == segment_depth,
              "a warp takes one segment at a time");

// A lane's entry among 32 of a segment.
struct Weight {
  int entry;
  float value;

  // `col` and `term` are the segment's corner. Past its end, the entry belongs to no column.
  __device__ __forceinline__ Weight(const Product &product, const SegmentTable &table, Segment segment,
                                    int at, int col, int term)
      : entry(segment_side * segment_depth), value(0.0f) {
    if (at < segment.count) {
      entry = table.entries()[segment.start + at];
      col += entry / segment_depth;
      term += entry % segment_depth;
      value = to_float(product.b.as<Operand>().row(b_runs_deep ? col : term)[b_runs_deep ? term : col]);
    }
  }
};

struct Sums {
  float values[segment_side][4];  // for each column, of this lane's rows

  // Registers cannot be indexed at run time, so the warp goes through the columns, and finds the weights of
  // each by a vote.
  __device__ __forceinline__ void add(const Weight &weight, const float (&panel)[TILE_DEPTH][TILE_ROWS]) {
#pragma unroll
    for (int col = 0; col < segment_side; col++) {
      for (unsigned lanes = __ballot_sync(all_lanes, weight.entry / segment_depth == col); lanes;
           lanes &= lanes - 1) {
        const int from = __ffs(lanes) - 1;
        const int term = __shfl_sync(all_lanes, weight.entry, from) - col * segment_depth;
        const float value = __shfl_sync(all_lanes, weight.value, from);
        float rows[4];
        unpack(*reinterpret_cast<const float4 *>(&panel[term][threadIdx.x % warp_size * 4]), rows);
#pragma unroll
        for (int i = 0; i < 4; i++) {
          values[col][i] = fmaf(rows[i], value, values[col][i]);
        }
      }
    }
  }

  // Fills a patch from row `part` % 4 of each lane, and half `part` / 4 of the columns. Two neighbours swap,
  // so that each has four of the columns in the rows of both, and together they write whole sectors.
  __device__ __forceinline__ void take(int part, bool odd, Patch<2> &patch) const {
#pragma unroll
    for (int j = 0; j < 4; j++) {
      float left = 0.0f, right = 0.0f;
#pragma unroll
      for (int i = 0; i < 8; i++) {
        left = i == part ? values[i / 4 * 8 + j][i % 4] : left;
        right = i == part ? values[i / 4 * 8 + 4 + j][i % 4] : right;
      }
      const float received = __shfl_xor_sync(all_lanes, odd ? left : right, 1);
      patch.values[0][j] = odd ? received : left;
      patch.values[1][j] = odd ? right : received;
    }
  }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1) matmul(Product product, Epilogue epilogue) {
  __shared__ __align__(16) float panel[TILE_DEPTH][TILE_ROWS];
  const Share<TILE_ROWS, TILE_COLS, TILE_DEPTH> share(product);
  if (share.is_idle()) {
    return;
  }
  const int warp = threadIdx.x / warp_size;
  const int lane = threadIdx.x % warp_size;
  const int col = share.col + warp * segment_side;
  const SegmentTable table(product.index, share.extent.cols, share.extent.depth);

  // Each load of a segment or of weights is started one turn before its use.
  Sums sums = {};
  Segment next = table.at(col, share.first);
  for (int term = share.first; term < share.end; term += TILE_DEPTH) {
    const Segment segment = next;
    next = table.at(col, term + TILE_DEPTH);
    Weight weight(product, table, segment, lane, col, term);
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < TILE_ROWS / 32 * (TILE_DEPTH / 16) / warps; turn++) {
      const int down = (turn * warps + warp) / (TILE_DEPTH / 16) * 32;
      const int along = warp % (TILE_DEPTH / 16) * 16;
      stage_transposed(product.a.as<Operand>(), share.row + down, share.extent.rows, term + along,
                       &panel[along], down);
    }
    __syncthreads();
#pragma unroll 1
    for (int done = 0; done < segment.count; done += warp_size) {
      const Weight now = weight;
      weight = Weight(product, table, segment, done + warp_size + lane, col, term);
      sums.add(now, panel);
    }
  }

#pragma unroll 1
  for (int part = 0; part < 8; part++) {
    Patch<2> patch = {
        share.row + lane / 2 * 8 + part % 4, 4, share.extent.rows, col + part / 4 * 8 + lane % 2 * 4, {}};
    sums.take(part, lane % 2, patch);
    deliver(product, epilogue, patch);
  }
}

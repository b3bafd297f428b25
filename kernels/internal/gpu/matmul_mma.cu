// The matrix products on bf16 tensor cores, for sm_80 and later. See matmul.cuh.
//
// Four warps stand two by two on the tile. Operands pass through STAGES buffers of shared memory, filled
// by cp.async, and then through two sets of fragments, so that neither latency meets the tensor cores.
#include "matmul.cuh"
#include "matmul_tiles.cuh"

using LayoutA = TileLayout<TILE_ROWS, TILE_DEPTH, a_runs_deep>;
using LayoutB = TileLayout<TILE_COLS, TILE_DEPTH, b_runs_deep>;
using BlockShare = Share<TILE_ROWS, TILE_COLS, TILE_DEPTH>;

constexpr int warps_across = 2;
constexpr int warps = THREADS / warp_size;
constexpr int warp_rows = TILE_ROWS / (warps / warps_across);
constexpr int warp_cols = TILE_COLS / warps_across;
constexpr int squares_down = warp_rows / 16;
constexpr int squares_across = warp_cols / 16;
constexpr int steps = TILE_DEPTH / 16;
constexpr int stage_bytes = LayoutA::bytes + LayoutB::bytes;
static_assert(steps % 2 == 0 && STAGES >= 3,
              "the two sets of fragments take turns, and loads run two tiles ahead");

static_assert(BlockShare::per_listed == 1, "only the last depth tile may reach past the end");

// A warp's operands for 16 terms.
struct Fragments {
  uint32_t a[squares_down][4];
  uint32_t b[squares_across][4];
};

struct FragmentReader {
  SquareReader<LayoutA, true> a;
  SquareReader<LayoutB, false> b;

  __device__ __forceinline__ void read(const unsigned char *stage, int step, Fragments &out) const {
#pragma unroll
    for (int i = 0; i < squares_down; i++) {
      a.read(stage, i, step, out.a[i]);
    }
#pragma unroll
    for (int j = 0; j < squares_across; j++) {
      b.read(stage + LayoutA::bytes, j, step, out.b[j]);
    }
  }
};

// A warp's sums, in mma's layout.
struct Sums {
  float products[squares_down][2 * squares_across][4];
  float rows[squares_down][4];  // A·1, in each column

  __device__ __forceinline__ void add_products(const Fragments &in) {
#pragma unroll
    for (int i = 0; i < squares_down; i++) {
#pragma unroll
      for (int j = 0; j < 2 * squares_across; j++) {
        const uint32_t b[2] = {in.b[j / 2][j % 2 * 2], in.b[j / 2][j % 2 * 2 + 1]};
        mma_m16n8k16(products[i][j], in.a[i], b);
      }
    }
  }

  __device__ __forceinline__ void add_rows(const Fragments &in) {
    const uint32_t ones[2] = {0x3F803F80u, 0x3F803F80u};
#pragma unroll
    for (int i = 0; i < squares_down; i++) {
      mma_m16n8k16(rows[i], in.a[i], ones);
    }
  }
};

// Sums the block's terms, and leaves shared memory free.
__device__ __forceinline__ void multiply(const Product &product, const BlockShare &share,
                                         unsigned char *shared, const FragmentReader &reader, bool sums_rows,
                                         Sums &sums) {
  Walk<-1, TILE_ROWS, TILE_COLS, TILE_DEPTH> walk(share, max(share.depth_tiles - 1, 0));
  TileLoader<LayoutA, THREADS> a(product.a, share.row, share.extent.rows, walk.term, share.end);
  TileLoader<LayoutB, THREADS> b(product.b, share.col, share.extent.cols, walk.term, share.end);
  a.start_last(shared);
  b.start_last(shared + LayoutA::bytes);
  cp_async_commit();
#pragma unroll
  for (int stage = 1; stage < STAGES - 1; stage++) {
    const int distance = walk.step();
    a.start_earlier(shared + stage * stage_bytes, stage < share.depth_tiles, distance);
    b.start_earlier(shared + stage * stage_bytes + LayoutA::bytes, stage < share.depth_tiles, distance);
    cp_async_commit();
  }
  cp_async_wait<STAGES - 2>();
  __syncthreads();

  int reading = 0;
  int writing = (STAGES - 1) * stage_bytes;
  Fragments fragments[2];
  reader.read(shared, 0, fragments[0]);
#pragma unroll 1
  for (int left = share.depth_tiles; left > 0; left--) {
    const int distance = walk.step();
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
      reader.read(shared + reading, (step + 1) % steps, fragments[(step + 1) % 2]);
      if (step == 0) {
        a.start_earlier(shared + writing, left >= STAGES, distance);
      }
      if (step == steps / 2 - 1) {
        b.start_earlier(shared + writing + LayoutA::bytes, left >= STAGES, distance);
      }
      sums.add_products(fragments[step % 2]);
      if (sums_rows) {
        sums.add_rows(fragments[step % 2]);
      }
    }
  }
  cp_async_wait<0>();
  __syncthreads();
}

// 16 rows of a warp's sums. mma leaves a thread two columns here and there; by way of a slab, a warp gets
// whole rows, and so moves whole sectors of global memory. The padding keeps the stores off each other's
// banks.
struct Slab {
  static constexpr int row_lanes = warp_cols / 4;
  static constexpr int row_step = warp_size / row_lanes;
  using Rows = Patch<16 / row_step>;

  alignas(16) float values[16][warp_cols + 8];

  __device__ __forceinline__ void put(const float (&products)[2 * squares_across][4], int lane) {
#pragma unroll
    for (int j = 0; j < 2 * squares_across; j++) {
      const int col = 8 * j + lane % 4 * 2;
      *reinterpret_cast<float2 *>(&values[lane / 4][col]) = make_float2(products[j][0], products[j][1]);
      *reinterpret_cast<float2 *>(&values[lane / 4 + 8][col]) = make_float2(products[j][2], products[j][3]);
    }
  }

  // `row` and `col` are the slab's corner in the result.
  __device__ __forceinline__ Rows take(int row, int row_end, int col, int lane) const {
    Rows patch = {row + lane / row_lanes, row_step, row_end, col + lane % row_lanes * 4, {}};
#pragma unroll
    for (int i = 0; i < 16 / row_step; i++) {
      unpack(
          *reinterpret_cast<const float4 *>(&values[i * row_step + lane / row_lanes][lane % row_lanes * 4]),
          patch.values[i]);
    }
    return patch;
  }
};
static_assert(warps * sizeof(Slab) <= STAGES * stage_bytes, "the slabs take the place of the tiles");

extern "C" __global__ void __launch_bounds__(THREADS, 2) matmul(Product product, Epilogue epilogue) {
  extern __shared__ __align__(128) unsigned char shared[];
  const BlockShare share(product);
  if (share.is_idle()) {
    return;
  }
  const int warp = threadIdx.x / warp_size;
  const int lane = threadIdx.x % warp_size;
  const int row = warp / warps_across * warp_rows;
  const int col = warp % warps_across * warp_cols;
  // Both columns of warps sum the rows: it takes no longer, and a branch of the whole block is cheaper.
  const bool sums_rows = share.sums_rows(epilogue);

  Sums sums = {};
  const FragmentReader reader = {SquareReader<LayoutA, true>(row), SquareReader<LayoutB, false>(col)};
  multiply(product, share, shared, reader, sums_rows, sums);

  if (sums_rows && col == 0 && lane % 4 == 0) {
#pragma unroll
    for (int i = 0; i < 2 * squares_down; i++) {
      deliver_row_sum(product, epilogue, share.row + row + 8 * i + lane / 4, sums.rows[i / 2][i % 2 * 2]);
    }
  }

  // The loop stays rolled, so that the epilogue is compiled once. Registers cannot be indexed at run
  // time, so the inner one tries each index in turn.
  Slab &slab = reinterpret_cast<Slab *>(shared)[warp];
#pragma unroll 1
  for (int wanted = 0; wanted < squares_down; wanted++) {
#pragma unroll
    for (int i = 0; i < squares_down; i++) {
      if (i == wanted) {
        slab.put(sums.products[i], lane);
      }
    }
    __syncwarp();
    Slab::Rows patch = slab.take(share.row + row + 16 * wanted, share.extent.rows, share.col + col, lane);
    __syncwarp();
    deliver(product, epilogue, patch);
  }
}

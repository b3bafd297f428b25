// The forward product and the input gradient with 2:4 weights, on sparse tensor cores. See matmul.cuh.
//
// The sparse operand of mma.sp is its left one, so a warp computes its part of the result transposed: 64
// columns, as four strips of 16, by its rows, eight at a time. The slabs turn it back.
#include "form_two_of_four.cuh"
#include "matmul_pipeline.cuh"
#include "matmul_tiles.cuh"
#include "sparse.cuh"

static_assert(!is_weight_grad && TILE_COLS == CompressedTile::side && TILE_DEPTH == CompressedTile::depth,
              "a block takes one compressed tile at a time");
using Layout = TileLayout<TILE_ROWS, TILE_DEPTH, true>;
using BlockShare = Share<TILE_ROWS, TILE_COLS, TILE_DEPTH>;

constexpr int warp_cols = 64;
constexpr int warps_across = TILE_COLS / warp_cols;
constexpr int warp_rows = TILE_ROWS / (THREADS / warp_size / warps_across);
constexpr int strips = warp_cols / 16;

// A thread's part in the pipeline. A step is 32 terms of 32 rows: all the rows at once would take more
// registers than there are.
struct Work {
  static constexpr int octets = 4;  // of rows, in a step
  static constexpr int parts = warp_rows / (8 * octets);
  static constexpr int steps = 2 * parts;
  static constexpr int stage_bytes = Layout::bytes + sizeof(CompressedTile);

  TileLoader<Layout, THREADS> loader;
  const uint4 *next_weights;  // this thread's first chunk of the tile that was started last
  int row_offset, first_strip;
  uint32_t weights[2][strips][4];
  uint32_t places[2][strips];
  uint32_t rows[2][octets][4];
  float products[parts * octets][strips][4] = {};

  // `row` and `col` are the warp's corner in the tile.
  __device__ __forceinline__ Work(const Product &product, const BlockShare &share, int last, int row, int col)
      : loader(product.a, share.row, share.extent.rows, last, share.end),
        row_offset(Layout::offset(row + threadIdx.x % 8, threadIdx.x % warp_size / 8)),
        first_strip(col / 16) {
    const long long deep = (share.extent.depth + TILE_DEPTH - 1) / TILE_DEPTH;
    const CompressedTile *tiles = reinterpret_cast<const CompressedTile *>(product.index);
    next_weights = &tiles[share.col / TILE_COLS * deep + min(last / TILE_DEPTH, static_cast<int>(deep) - 1)]
                        .values[0][0][0] +
                   threadIdx.x;
  }

  __device__ __forceinline__ void start_last(unsigned char *stage) const {
    loader.start_last(stage);
    start_weights(stage, true);
  }
  __device__ __forceinline__ void start_first_operand(unsigned char *stage, bool exists) {
    loader.start_earlier(stage, exists);
  }
  __device__ __forceinline__ void start_second_operand(unsigned char *stage, bool exists) {
    next_weights -= sizeof(CompressedTile) / chunk_bytes;
    start_weights(stage, exists);
  }

  __device__ __forceinline__ void read(const unsigned char *stage, int step) {
    const int half = step / parts;
    if (step % parts == 0) {
      const CompressedTile &tile = *reinterpret_cast<const CompressedTile *>(stage + Layout::bytes);
#pragma unroll
      for (int j = 0; j < strips; j++) {
        const uint4 values = tile.values[half][first_strip + j][threadIdx.x % warp_size];
        weights[half][j][0] = values.x;
        weights[half][j][1] = values.y;
        weights[half][j][2] = values.z;
        weights[half][j][3] = values.w;
        places[half][j] = half == 0 ? tile.places[first_strip + j][threadIdx.x % warp_size] : places[0][j];
      }
    }
#pragma unroll
    for (int i = 0; i < octets; i++) {
      const int down = 8 * (step % parts * octets + i);
      ldmatrix_x4(rows[step % 2][i],
                  stage + (row_offset ^ 4 * half * chunk_bytes) + down * Layout::row_bytes);
    }
  }

  __device__ __forceinline__ void add(int step) {
#pragma unroll
    for (int j = 0; j < strips; j++) {
#pragma unroll
      for (int i = 0; i < octets; i++) {
        float (&sums)[4] = products[step % parts * octets + i][j];
        if (step < parts) {
          mma_sparse_m16n8k32<0>(sums, weights[0][j], rows[step % 2][i], places[0][j]);
        } else {
          mma_sparse_m16n8k32<1>(sums, weights[1][j], rows[step % 2][i], places[1][j]);
        }
      }
    }
  }

 private:
  __device__ __forceinline__ void start_weights(unsigned char *stage, bool exists) const {
    constexpr int chunks = sizeof(CompressedTile) / chunk_bytes;
#pragma unroll
    for (int first = 0; first < chunks; first += THREADS) {
      if (first + THREADS <= chunks || first + threadIdx.x < chunks) {
        cp_async_16(stage + Layout::bytes + (first + threadIdx.x) * chunk_bytes, next_weights + first,
                    exists ? chunk_bytes : 0);
      }
    }
  }
};

constexpr int slab_padding = 4;
static_assert(THREADS / warp_size * 16 * (warp_cols + slab_padding) * sizeof(float) <=
                  STAGES * Work::stage_bytes,
              "the slabs take the place of the tiles");

extern "C" __global__ void __launch_bounds__(THREADS, 256 / THREADS)
    matmul(Product product, Epilogue epilogue) {
  extern __shared__ __align__(128) unsigned char shared[];
  const BlockShare share(product);
  if (share.is_idle()) {
    return;
  }
  const WarpCorner<warp_rows, warp_cols, warps_across> warp;
  const int lane = threadIdx.x % warp_size;
  Work work(product, share, share.term(max(share.depth_tiles - 1, 0)), warp.row, warp.col);
  run_pipeline(work, share.depth_tiles, shared);

  const auto put = [&](float (&slab)[16][warp_cols + slab_padding], int i) {
#pragma unroll
    for (int j = 0; j < strips; j++) {
#pragma unroll
      for (int n = 0; n < 8; n++) {
        slab[n / 4 * 8 + lane % 4 * 2 + n % 2][16 * j + n / 2 % 2 * 8 + lane / 4] =
            work.products[2 * i + n / 4][j][n % 4];
      }
    }
  };
  deliver_slabs<warp_rows / 16, warp_cols, slab_padding>(
      product, epilogue, share.row + warp.row, share.extent.rows, share.col + warp.col, shared, put);
}

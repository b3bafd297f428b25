// What the kernels of the three matrix products share. Each computes C[rows, cols] = A·B, and PRODUCT
// says which:
//
//   PRODUCT  result  A                        B                        live rows bound
//   0        Y       X   [rows, depth]        weights [cols, depth]    rows
//   1        DX      DY  [rows, depth]        weights [depth, cols]    rows
//   2        DW      DY  [depth, rows]        X       [depth, cols]    depth
//
// The weights are packed, with zeros under the mask, so only DW meets the mask, in its epilogue.
#pragma once

#include "common.cuh"
#include "matmul_epilogue.cuh"

constexpr bool is_weight_grad = PRODUCT == 2;
// Whether the terms of a sum are neighbours in an operand's memory.
constexpr bool a_runs_deep = PRODUCT != 2;
constexpr bool b_runs_deep = PRODUCT == 0;

#if PRODUCT == 0
using Epilogue = ForwardEpilogue;
#elif PRODUCT == 1
using Epilogue = InputGradEpilogue;
#else
using Epilogue = WeightGradEpilogue;
#endif

struct Extent {
  int rows, cols, depth;
};

struct Product {
  FloatMatrix a, b;
  Live live;
  float *partials;      // [splits·rows, cols]; null unless several blocks share a sum
  float *row_partials;  // [splits, rows]: the sums of A's rows, which are the bias gradient

  __device__ __forceinline__ int all_rows() const { return a_runs_deep ? a.rows : a.cols; }
  __device__ __forceinline__ int cols() const { return b_runs_deep ? b.rows : b.cols; }

  // The live part.
  __device__ __forceinline__ Extent extent() const {
    return is_weight_grad ? Extent{a.cols, cols(), live.rows()} : Extent{live.rows(), cols(), a.cols};
  }

  __device__ __forceinline__ Matrix<float> partial(int split) const {
    const int stride = (cols() + 3) / 4 * 4;
    return {partials + static_cast<long long>(split) * all_rows() * stride, all_rows(), cols(), stride, 0};
  }
  __device__ __forceinline__ float *row_partial(int split) const {
    return row_partials + static_cast<long long>(split) * all_rows();
  }
};

// One block's share of a product: the tile blockIdx.x, and the part blockIdx.y of its sums.
template <int Rows, int Cols, int Depth>
struct Share {
  Extent extent;
  int row, col;     // the tile's corner
  int first, end;   // the terms
  int depth_tiles;  // that hold them; may be zero

  __device__ __forceinline__ explicit Share(const Product &product) : extent(product.extent()) {
    // Tiles go down a band before they go across, so that the blocks that run together share their
    // operands in the L2 cache.
    constexpr unsigned band = 8;
    const unsigned down = (product.all_rows() + Rows - 1) / Rows;
    const unsigned across = (extent.cols + Cols - 1) / Cols;
    const unsigned top = blockIdx.x / (band * across) * band;
    const unsigned within = blockIdx.x % (band * across);
    const unsigned height = min(band, down - top);
    row = (top + within % height) * Rows;
    col = within / height * Cols;

    const unsigned all = (extent.depth + Depth - 1) / Depth;
    const unsigned each = (all + gridDim.y - 1) / gridDim.y;
    const unsigned start = min(blockIdx.y * each, all);
    depth_tiles = min(each, all - start);
    first = start * Depth;
    end = min(first + depth_tiles * Depth, extent.depth);
  }

  __device__ __forceinline__ bool is_idle() const { return row >= extent.rows; }

  // Whether this block also sums the rows of A.
  __device__ __forceinline__ bool sums_rows(const Epilogue &epilogue) const {
    return is_weight_grad && col == 0 && epilogue.row_sums();
  }
};

// Hands on a patch of this block's sums.
template <int Count>
__device__ __forceinline__ void deliver(const Product &product, const Epilogue &epilogue,
                                        Patch<Count> &patch) {
  if (patch.row >= patch.row_end || patch.col >= product.cols()) {
    return;
  }
  if (product.partials) {
    patch.write(product.partial(blockIdx.y));
  } else {
    epilogue.finish(patch);
  }
}

// Hands on this block's sum of a row of A.
__device__ __forceinline__ void deliver_row_sum(const Product &product, const Epilogue &epilogue, int row,
                                                float sum) {
  if (row >= product.all_rows()) {
    return;
  }
  if (product.partials) {
    product.row_partial(blockIdx.y)[row] = sum;
  } else {
    epilogue.row_sums()[row] += sum;
  }
}

// Adds up the parts of a split product, in order, and applies its epilogue.
#include "matmul.cuh"

extern "C" __global__ void __launch_bounds__(256)
    matmul_join(Product product, Epilogue epilogue, int splits) {
  const Extent extent = product.extent();
  for (Cursor<4> at(extent.cols); at.row < extent.rows; at.advance()) {
    // Sparse variants leave no sums where nothing is kept.
    if (!epilogue.wants(at.row, at.col)) {
      continue;
    }
    Patch<1> patch = {static_cast<int>(at.row), 1, extent.rows, at.col, {}};
#pragma unroll 4
    for (int split = 0; split < splits; split++) {
      patch.add(product.partial(split));
    }
    epilogue.finish(patch);
  }

  if (!epilogue.row_sums()) {
    return;
  }
  const unsigned rows = extent.rows;
  for (unsigned row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += gridDim.x * blockDim.x) {
    float sum = 0.0f;
    for (int split = 0; split < splits; split++) {
      sum += product.row_partial(split)[row];
    }
    epilogue.row_sums()[row] += sum;
  }
}

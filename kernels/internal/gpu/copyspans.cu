// Copies runs of rows within a matrix. A block takes a span, and a thread eight columns at a time.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(128)
    copyspans(Live live, const int *from, const int *to, const int *length, FloatMatrix x) {
  const int span = blockIdx.x;
  if (span >= live.rows()) {
    return;
  }
  const int source = from[span], target = to[span], rows = length[span];
  for (Cursor<8> at(x.cols, threadIdx.x, blockDim.x); at.row < rows; at.advance()) {
    float values[8];
    load(x, source + at.row, at.col, values);
    store(x, target + at.row, at.col, values);
  }
}

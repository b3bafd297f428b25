// Unfold and its gradient. A thread writes one element, and neighbouring threads write neighbouring columns.
#include "common.cuh"

// Whether `other` is a live row of the same sequence as `row`.
__device__ __forceinline__ bool together(const int *owners, int rows, long long row, long long other) {
  return other >= 0 && other < rows && owners[other] == owners[row];
}

extern "C" __global__ void __launch_bounds__(256)
    unfold(Live live, const int *owners, int width, FloatMatrix x, FloatMatrix out) {
  const int rows = live.rows();
  for (Cursor<1> at(out.cols); at.row < rows; at.advance()) {
    const long long from = at.row + at.col % width - (width - 1) / 2;
    out.set(at.row, at.col, together(owners, rows, at.row, from) ? x.get(from, at.col / width) : 0.0f);
  }
}

extern "C" __global__ void __launch_bounds__(256)
    unfold_grad(Live live, const int *owners, int width, FloatMatrix d_out, bool accumulates,
                FloatMatrix dx) {
  const int rows = live.rows();
  for (Cursor<1> at(dx.cols); at.row < rows; at.advance()) {
    float sum = accumulates ? dx.get(at.row, at.col) : 0.0f;
    for (int k = 0; k < width; k++) {
      const long long from = at.row + (width - 1) / 2 - k;
      if (together(owners, rows, at.row, from)) {
        sum += d_out.get(from, at.col * width + k);
      }
    }
    dx.set(at.row, at.col, sum);
  }
}

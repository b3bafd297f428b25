// out[r, c] (+)= x[r, first + index[r] + c], or zero outside x. The window has no alignment, so a thread
// takes one element, and neighbouring threads take neighbouring columns.
#include "common.cuh"

// It visits only the `count` columns of out from `begin` on.
extern "C" __global__ void __launch_bounds__(256)
    window(Live live, FloatMatrix x, int first, const int *index, bool accumulates, int begin, int count,
           FloatMatrix out) {
  const int rows = live.rows();
  for (Cursor<1> at(count); at.row < rows; at.advance()) {
    const int col = begin + at.col;
    const long long from = static_cast<long long>(first) + col + (index ? index[at.row] : 0);
    const float value = from >= 0 && from < x.cols ? x.get(at.row, static_cast<int>(from)) : 0.0f;
    out.set(at.row, col, accumulates ? value + out.get(at.row, col) : value);
  }
}

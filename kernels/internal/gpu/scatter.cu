// out[index[r]] = x[r], bit for bit. The rows are taken as 16-bit halves, whatever their type, and a
// thread moves eight.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(256)
    scatter(Live live, Matrix<unsigned short> x, const int *index, Matrix<unsigned short> out) {
  const int rows = live.rows();
  for (Cursor<8> at(x.cols); at.row < rows; at.advance()) {
    const unsigned short *from = x.row(at.row) + at.col;
    unsigned short *to = out.row(index[at.row]) + at.col;
    if (at.col + 8 <= x.cols) {
      *reinterpret_cast<uint4 *>(to) = *reinterpret_cast<const uint4 *>(from);
      continue;
    }
    for (int i = 0; i < x.cols - at.col; i++) {
      to[i] = from[i];
    }
  }
}

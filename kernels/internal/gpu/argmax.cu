// The column of each row's largest element: the first among equals, with NaN as −∞. A block takes a row.
#include "rank.cuh"

constexpr int most_threads = 1024;
constexpr int batch = 4;  // loads in flight

extern "C" __global__ void __launch_bounds__(most_threads) argmax(Live live, Matrix<float> x, int *index) {
  __shared__ unsigned long long shared[most_threads / warp_size];
  const int row = blockIdx.x;
  if (row >= live.rows()) {
    return;
  }
  // A row with nothing above −∞ gives column 0.
  float best = -INFINITY;
  int best_col = 0;
  const unsigned cols = x.cols, step = blockDim.x * 4;
  for (unsigned first = threadIdx.x * 4; first < cols; first += batch * step) {
    float values[batch][4];
#pragma unroll
    for (int i = 0; i < batch; i++) {
      load(x, row, min(first + i * step, cols), values[i]);
    }
#pragma unroll
    for (int i = 0; i < batch * 4; i++) {
      const unsigned col = first + i / 4 * step + i % 4;
      if (col < cols && values[i / 4][i % 4] > best) {
        best = values[i / 4][i % 4];
        best_col = col;
      }
    }
  }
  const unsigned long long winner = block_reduce(rank_of(best, best_col), Higher(), shared);
  if (threadIdx.x == 0) {
    index[row] = column_of(winner);
  }
}

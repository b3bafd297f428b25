// The k largest elements of each row, with their log-softmax. A block takes a row, and a thread every
// blockDim.x-th run of four columns. Each thread offers its best; after a round only the winner looks
// for another, so the row is read about twice, whatever k is.
#include "rank.cuh"

constexpr int most_threads = 1024;

__device__ __forceinline__ float without_nan(float value) {
  return value == value ? value : -INFINITY;
}

// Calls visit(value, column) for each of the thread's elements.
template <typename Visit>
__device__ __forceinline__ void each_element(const Matrix<float> &x, int row, Visit visit) {
  const unsigned cols = x.cols;
  for (unsigned first = threadIdx.x * 4; first < cols; first += blockDim.x * 4) {
    float values[4];
    load(x, row, first, values);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      if (first + i < cols) {
        visit(without_nan(values[i]), first + i);
      }
    }
  }
}

// The thread's highest rank below a limit, or 0, which no element has.
__device__ __forceinline__ unsigned long long best_below(const Matrix<float> &x, int row,
                                                         unsigned long long limit) {
  unsigned long long best = 0;
  each_element(x, row, [&](float value, int col) {
    const unsigned long long rank = rank_of(value, col);
    best = rank < limit && rank > best ? rank : best;
  });
  return best;
}

extern "C" __global__ void __launch_bounds__(most_threads)
    topk(Live live, Matrix<float> x, Matrix<int> index, Matrix<float> log_probability) {
  __shared__ unsigned long long ranks[most_threads / warp_size];
  __shared__ float sums[most_threads / warp_size];
  const int row = blockIdx.x;
  if (row >= live.rows()) {
    return;
  }
  unsigned long long offered = best_below(x, row, ~0ull);
  float largest = 0.0f, log_total = 0.0f;
  for (int place = 0; place < index.cols; place++) {
    const unsigned long long winner = block_reduce(offered, Higher(), ranks);
    const float value = without_nan(x.row(row)[column_of(winner)]);
    if (place == 0) {
      largest = value;
      float total = 0.0f;
      each_element(x, row, [&](float logit, int) { total += __expf(logit - largest); });
      log_total = logf(block_reduce(total, Plus(), sums));
    }
    if (offered == winner) {
      index.row(row)[place] = column_of(winner);
      log_probability.row(row)[place] = fabsf(largest) < INFINITY ? value - largest - log_total : -INFINITY;
      offered = best_below(x, row, winner);
    }
  }
}

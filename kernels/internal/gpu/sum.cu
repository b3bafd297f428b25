// Column sums. blockIdx.x picks a slab of columns, blockIdx.y a share of the rows, and blockIdx.z one of
// two sums that can then share a launch. Rows are dealt out in turn, so the shares are even at any live
// count.
#include "sum.cuh"

constexpr int threads = 256;

struct Job {
  Matrix<float> x, out;
};

// Sums a share of the rows into that share's row of `out`. A team has `width` threads.
extern "C" __global__ void __launch_bounds__(threads)
    sum_columns(Live live, Job first, Job second, int width, bool adds) {
  constexpr int batch = 4;
  __shared__ float4 shared[threads];
  const Job job = blockIdx.z == 0 ? first : second;
  const int rows = live.rows(), teams = threads / width;
  if (adds && rows == 0) {
    return;
  }
  const int col = (blockIdx.x * width + threadIdx.x % width) * 4;
  const int step = gridDim.y * teams;
  float sums[4] = {};
  for (long long row = blockIdx.y * teams + threadIdx.x / width; row < rows; row += batch * step) {
    float terms[batch][4];
#pragma unroll
    for (int i = 0; i < batch; i++) {
      load_if(row + i * step < rows, job.x, row + i * step, col, terms[i]);
    }
#pragma unroll
    for (int i = 0; i < batch; i++) {
      add_to(sums, terms[i]);
    }
  }
  sum_teams(sums, width, shared);
  if (threadIdx.x < static_cast<unsigned>(width)) {
    if (adds) {
      accumulate(job.out, 0, col, sums);
    }
    store(job.out, blockIdx.y, col, sums);
  }
}

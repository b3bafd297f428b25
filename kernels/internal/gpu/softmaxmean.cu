// A block takes a slab of 32 columns of one sequence. Each lane has a column, and the warps deal out the rows
// in turn. The first warp then joins their parts, in order.
#include "functions.cuh"

constexpr int threads = 256, warps = threads / warp_size;

// Some rows of a column: their highest score, and the sums of exp(score - highest) without and with values.
struct Part {
  float highest, total, sum;

  // One of the two parts must have a row.
  __device__ __forceinline__ void join(Part other) {
    const float top = fmaxf(highest, other.highest);
    const float own_scale = expf(highest - top), other_scale = expf(other.highest - top);
    highest = top;
    total = total * own_scale + other.total * other_scale;
    sum = sum * own_scale + other.sum * other_scale;
  }
};

extern "C" __global__ void __launch_bounds__(threads)
    softmax_mean(Live live, const int *starts, const int *lengths, int first_row, unsigned slabs,
                 Matrix<float> scores, Matrix<float> values, Matrix<float> log_sum, Matrix<float> out) {
  __shared__ Part parts[warps][warp_size];
  const int lane = threadIdx.x % warp_size, warp = threadIdx.x / warp_size;
  const int sequence = blockIdx.x / slabs, col = blockIdx.x % slabs * warp_size + lane;
  if (sequence >= live.rows()) {
    return;
  }
  const int start = starts[sequence] - first_row;
  const int first = max(start, 0), end = min(start + lengths[sequence], scores.rows);
  if (first >= end) {
    return;
  }
  Part part = {__uint_as_float(0xFF800000u), 0.0f, 0.0f};  // no rows, under minus infinity
  for (int row = first + warp; col < out.cols && row < end; row += warps) {
    part.join({scores.row(row)[col], 1.0f, values.row(row)[col]});
  }
  parts[warp][lane] = part;
  __syncthreads();
  if (warp > 0 || col >= out.cols) {
    return;
  }
  for (int other = 1; other < warps; other++) {
    part.join(parts[other][lane]);
  }
  if (start < 0) {  // the earlier rows count as one
    part.join({log_sum.row(sequence)[col], 1.0f, out.row(sequence)[col]});
  }
  log_sum.row(sequence)[col] = part.highest + logf(part.total);
  out.row(sequence)[col] = part.sum * reciprocal(part.total);
}

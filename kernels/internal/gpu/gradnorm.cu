// The L2 norm of the kept weights' gradients: each block leaves a sum of squares, and one block adds
// those up in a fixed order.
#include "sweep.cuh"

// The squares of gradients above 1e19 overflow a float although their norm does not, and those below
// 1e-23 vanish. Doubles would cure that, but are slow on most cards. So a thread keeps three float sums,
// with the large and the small gradients scaled by a power of two, and joins them in a double once.
struct SumOfSquares {
  static constexpr float limit = 0x1p40f;
  static constexpr float scale = 0x1p80f;
  float small = 0.0f, usual = 0.0f, large = 0.0f;

  __device__ __forceinline__ void add(float value) {
    const float size = fabsf(value);
    if (size > limit) {
      large = fmaf(size * (1.0f / scale), size * (1.0f / scale), large);
    } else if (size < 1.0f / limit) {
      small = fmaf(size * scale, size * scale, small);
    } else {
      usual = fmaf(size, size, usual);
    }
  }

  __device__ __forceinline__ double total() const {
    constexpr double squared = static_cast<double>(scale) * scale;
    return small * (1.0 / squared) + usual + large * squared;
  }
};

extern "C" __global__ void __launch_bounds__(sweep_threads)
    gradnorm_squares(const List<Swept> list, double *partials) {
  __shared__ double shared[sweep_threads / warp_size];
  SumOfSquares squares;
  sweep(list, [&](const Run &run) {
    float grads[4];
    run.read(run.parameter.grad, grads);
    apply_bits(run.kept, grads);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      squares.add(grads[i]);
    }
  });
  const double sum = block_reduce(squares.total(), Plus{}, shared);
  if (threadIdx.x == 0) {
    partials[list.first_block + blockIdx.x] = sum;
  }
}

extern "C" __global__ void __launch_bounds__(1024)
    gradnorm_finish(const double *partials, int count, float *norm) {
  __shared__ double shared[1024 / warp_size];
  double sum = 0.0;
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    sum += partials[i];
  }
  sum = block_reduce(sum, Plus{}, shared);
  if (threadIdx.x == 0) {
    *norm = static_cast<float>(sqrt(sum));
  }
}

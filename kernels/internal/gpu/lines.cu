// Reductions, softmax and their gradients, written once for both axes. Several threads share a line: each
// walks its own elements, and they combine what they found in a fixed order. Either way, neighbouring
// threads read neighbouring columns.
#include "functions.cuh"

constexpr int threads = 256;

enum class Method { reduce, max_grad, softmax, softmax_grad };

// The twin of lineOp in lines.go.
struct LineOp {
  Live live;
  const int *start, *length;
  FloatMatrix x, grad, out;  // for the gradient of softmax, x is Y
  Method method;
  bool max, log, accumulates;

  __device__ __forceinline__ void put(long long row, int col, float value) const {
    out.set(row, col, accumulates ? value + out.get(row, col) : value);
  }
};

// Passes NaN on.
struct Highest {
  __device__ __forceinline__ float operator()(float a, float b) const { return a > b || a != a ? a : b; }
};

// A row, which a warp shares.
struct RowLine {
  long long own_row;
  int own_col, cols;
  bool member, leader;

  template <typename Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    for (int col = threadIdx.x % warp_size; col < cols; col += warp_size) {
      visit(own_row, col);
    }
  }
  template <typename Combine>
  __device__ __forceinline__ float combine(float value, Combine how) const {
    return warp_reduce(value, how);
  }
};

// A column of a sequence. A block has `width` of them, and deals out their rows in turn.
struct ColumnLine {
  long long own_row;
  int own_col, start, length;
  unsigned width;
  bool member, leader;  // a thread whose column lies outside the matrix only attends the barriers
  float *shared;

  template <typename Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    for (int i = threadIdx.x / width; member && i < length; i += threads / width) {
      visit(start + i, own_col);
    }
  }
  template <typename Combine>
  __device__ __forceinline__ float combine(float value, Combine how) const {
    shared[threadIdx.x] = value;
    __syncthreads();
    for (unsigned half = threads / 2; half >= width; half /= 2) {
      if (threadIdx.x < half) {
        shared[threadIdx.x] = how(shared[threadIdx.x], shared[threadIdx.x + half]);
      }
      __syncthreads();
    }
    value = shared[threadIdx.x % width];
    __syncthreads();
    return value;
  }
};

template <typename Line, typename Term>
__device__ __forceinline__ float sum_of(const Line &line, Term term) {
  float sum = 0.0f;
  line.each([&](long long row, int col) { sum += term(row, col); });
  return line.combine(sum, Plus());
}

template <typename Line>
__device__ __forceinline__ float highest_of(const Line &line, const FloatMatrix &x) {
  float highest = __uint_as_float(0xFF800000u);  // minus infinity
  line.each([&](long long row, int col) { highest = Highest()(highest, x.get(row, col)); });
  return line.combine(highest, Highest());
}

template <typename Line>
__device__ __forceinline__ void run(const Line &line, const LineOp &op) {
  const auto x = [&](long long row, int col) { return op.x.get(row, col); };
  if (op.method == Method::reduce) {
    const float result = op.max ? highest_of(line, op.x) : sum_of(line, x);
    if (line.leader) {
      op.put(line.own_row, line.own_col, result);
    }
  } else if (op.method == Method::max_grad) {
    const float highest = highest_of(line, op.x);
    const float ties =
        sum_of(line, [&](long long row, int col) { return x(row, col) == highest ? 1.0f : 0.0f; });
    const float share = line.member ? op.grad.get(line.own_row, line.own_col) * reciprocal(ties) : 0.0f;
    line.each([&](long long row, int col) { op.put(row, col, x(row, col) == highest ? share : 0.0f); });
  } else if (op.method == Method::softmax) {
    const float highest = highest_of(line, op.x);
    const float sum = sum_of(line, [&](long long row, int col) { return expf(x(row, col) - highest); });
    const float log_sum = logf(sum), inverse = reciprocal(sum);
    line.each([&](long long row, int col) {
      const float below = x(row, col) - highest;
      op.put(row, col, op.log ? below - log_sum : expf(below) * inverse);
    });
  } else {
    const float sum = sum_of(
        line, [&](long long row, int col) { return (op.log ? 1.0f : x(row, col)) * op.grad.get(row, col); });
    line.each([&](long long row, int col) {
      const float y = x(row, col), dy = op.grad.get(row, col);
      op.put(row, col, op.log ? dy - expf(y) * sum : y * (dy - sum));
    });
  }
}

extern "C" __global__ void __launch_bounds__(threads, 4) along_rows(LineOp op) {
  constexpr int warps = threads / warp_size;
  const int rows = op.live.rows();
  for (long long row = blockIdx.x * warps + threadIdx.x / warp_size; row < rows; row += gridDim.x * warps) {
    run(RowLine{row, 0, op.x.cols, true, threadIdx.x % warp_size == 0}, op);
  }
}

// A block takes one slab of `width` columns of one sequence. width is a power of two.
extern "C" __global__ void __launch_bounds__(threads, 4)
    down_sequences(LineOp op, unsigned width, unsigned slabs) {
  __shared__ float shared[threads];
  const int sequence = blockIdx.x / slabs, col = blockIdx.x % slabs * width + threadIdx.x % width;
  if (sequence < op.live.rows()) {
    const bool member = col < op.x.cols, leader = member && threadIdx.x < width;
    run(ColumnLine{sequence, col, op.start[sequence], op.length[sequence], width, member, leader, shared},
        op);
  }
}

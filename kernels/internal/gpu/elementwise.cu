// out = add + scale * factor * f(x) + shift, where each input may be broadcast. A thread takes four
// neighbouring columns, and reads them before it writes, so out may be an input. The function is chosen at
// run time: all threads choose alike, and the kernel waits for memory anyway.
#include "functions.cuh"

// In the order of kernels.Function.
enum class Function { identity, tanh, sigmoid, exp, sqrt, log, reciprocal, abs, softplus, silu, gelu };

struct Broadcast {
  FloatMatrix values;
  const int *index;  // optional

  __device__ __forceinline__ void read(long long row, int col, float absent, float (&out)[4]) const {
    if (values.data && index) {
      row = index[row];
    }
    if (values.data && values.cols > 1) {
      load(values, row, col, out);
    } else {
      out[0] = out[1] = out[2] = out[3] = values.data ? values.get(row, 0) : absent;
    }
  }
};

// GELU is x sigmoid(x (gelu_linear + gelu_cubic x^2)), since (1 + tanh u) / 2 is sigmoid(2u).
constexpr float gelu_linear = 1.59576912f, gelu_cubic = gelu_linear * 0.044715f;

__device__ __forceinline__ float gelu_gate(float x) {
  return sigmoid(x * (gelu_linear + gelu_cubic * x * x));
}

__device__ __forceinline__ float value_of(Function function, float x) {
  switch (function) {
    case Function::tanh:
      return tanhf(x);
    case Function::sigmoid:
      return sigmoid(x);
    case Function::exp:
      return expf(x);
    case Function::sqrt:
      return sqrtf(x);
    case Function::log:
      return logf(x);
    case Function::reciprocal:
      return reciprocal(x);
    case Function::abs:
      return fabsf(x);
    case Function::softplus:
      return fmaxf(x, 0.0f) + log1pf(expf(-fabsf(x)));
    case Function::silu:
      return x * sigmoid(x);
    case Function::gelu:
      return x * gelu_gate(x);
    default:
      return x;
  }
}

// The slope of x sigmoid(u), where gate is sigmoid(u) and inner is the slope of u.
__device__ __forceinline__ float gated_slope(float x, float gate, float inner) {
  return gate + x * gate * (1.0f - gate) * inner;
}

__device__ __forceinline__ float slope_of(Function function, float x) {
  switch (function) {
    case Function::tanh:
      return 1.0f - x * x;
    case Function::sigmoid:
      return x * (1.0f - x);
    case Function::exp:
      return x;
    case Function::sqrt:
      return 0.5f * reciprocal(x);
    case Function::log:
      return reciprocal(x);
    case Function::reciprocal:
      return -reciprocal(x * x);
    case Function::abs:
      return static_cast<float>((x > 0.0f) - (x < 0.0f));
    case Function::softplus:
      return sigmoid(x);
    case Function::silu:
      return gated_slope(x, sigmoid(x), 1.0f);
    case Function::gelu:
      return gated_slope(x, gelu_gate(x), gelu_linear + 3.0f * gelu_cubic * x * x);
    default:
      return 1.0f;
  }
}

extern "C" __global__ void __launch_bounds__(256, 4)
    elementwise(Live live, Function function, bool slope, Broadcast x, Broadcast factor, Broadcast add,
                float scale, float shift, FloatMatrix out) {
  const int rows = live.rows();
  for (Cursor<4> at(out.cols); at.row < rows; at.advance()) {
    float values[4], factors[4], terms[4];
    x.read(at.row, at.col, 0.0f, values);
    factor.read(at.row, at.col, 1.0f, factors);
    add.read(at.row, at.col, 0.0f, terms);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const float f = slope ? slope_of(function, values[i]) : value_of(function, values[i]);
      values[i] = fmaf(scale * factors[i], f, terms[i]) + shift;
    }
    store(out, at.row, at.col, values);
  }
}

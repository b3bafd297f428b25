#include "elementwise.h"

#include "functions.h"

// GELU is x sigmoid(x (GELU_LINEAR + GELU_CUBIC x^2)), since (1 + tanh u) / 2 is sigmoid(2u).
#define GELU_LINEAR 1.59576912f
#define GELU_CUBIC (GELU_LINEAR * 0.044715f)

INLINE vec gelu_gate(vec x) {
  return sigmoid_of(x * fused(x * x, splat(GELU_CUBIC), splat(GELU_LINEAR)));
}

INLINE vec function_value(enum function function, vec x) {
  switch (function) {
    case FUNCTION_TANH:
      return tanh_of(x);
    case FUNCTION_SIGMOID:
      return sigmoid_of(x);
    case FUNCTION_EXP:
      return exp_of(x);
    case FUNCTION_SQRT:
      return square_root(x);
    case FUNCTION_LOG:
      return log_of(x);
    case FUNCTION_RECIPROCAL:
      return 1.0f / x;
    case FUNCTION_ABS:
      return magnitude_of(x);
    case FUNCTION_SOFTPLUS:
      return maximum(splat(0), x) + log_near_one(exponential(-magnitude_of(x)));
    case FUNCTION_SILU:
      return x * sigmoid_of(x);
    case FUNCTION_GELU:
      return x * gelu_gate(x);
    default:
      return x;
  }
}

// The slope of x sigmoid(u), where gate is sigmoid(u) and inner is the slope of u.
INLINE vec gated_slope(vec x, vec gate, vec inner) {
  return fused(x * gate * (1.0f - gate), inner, gate);
}

INLINE vec function_slope(enum function function, vec x) {
  switch (function) {
    case FUNCTION_TANH:
      return fused(-x, x, splat(1));
    case FUNCTION_SIGMOID:
      return x * (1.0f - x);
    case FUNCTION_EXP:
      return x;
    case FUNCTION_SQRT:
      return 0.5f / x;
    case FUNCTION_LOG:
      return 1.0f / x;
    case FUNCTION_RECIPROCAL:
      return -1.0f / (x * x);
    case FUNCTION_ABS:
      return keep(greater(x, splat(0)), splat(1)) - keep(greater(splat(0), x), splat(1));
    case FUNCTION_SOFTPLUS:
      return sigmoid_of(x);
    case FUNCTION_SILU:
      return gated_slope(x, sigmoid_of(x), splat(1));
    case FUNCTION_GELU:
      return gated_slope(x, gelu_gate(x), fused(x * x, splat(3 * GELU_CUBIC), splat(GELU_LINEAR)));
    default:
      return splat(1);
  }
}

// One row of an input: its elements, or with none the value that stands for them all.
struct broadcast_row {
  const float *elements;
  vec all;
};

INLINE struct broadcast_row broadcast_row_of(const struct broadcast *input, int row, float absent) {
  if (!input->values.data) {
    return (struct broadcast_row){NULL, splat(absent)};
  }
  const float *elements = row_of(input->values, input->index ? input->index[row] : row);
  return (struct broadcast_row){input->values.cols == 1 ? NULL : elements, splat(elements[0])};
}

INLINE vec broadcast_at(struct broadcast_row row, int col, int cols) {
  return row.elements ? load_part(row.elements + col, cols - col) : row.all;
}

// The choice of function stays inside the loop, where it is always predicted.
static void elementwise_rows(const void *arguments, int first, int end) {
  const struct elementwise op = *(const struct elementwise *)arguments;
  const int cols = op.out.cols;
  for (int row = first; row < end; row++) {
    const struct broadcast_row xs = broadcast_row_of(&op.x, row, 0), adds = broadcast_row_of(&op.add, row, 0);
    const struct broadcast_row factors = broadcast_row_of(&op.factor, row, 1);
    for (int c = 0; c < cols; c += LANES) {
      const vec x = broadcast_at(xs, c, cols);
      const vec f = op.slope ? function_slope(op.function, x) : function_value(op.function, x);
      const vec sum = fused(op.scale * broadcast_at(factors, c, cols), f, broadcast_at(adds, c, cols));
      store_part(row_of(op.out, row) + c, sum + op.shift, cols - c);
    }
  }
}

KERNEL(elementwise) {
  const struct elementwise *op = arguments;
  espalier_each_row(run, elementwise_rows, op, live_rows(run, op->live, op->out.rows), op->out.cols);
}

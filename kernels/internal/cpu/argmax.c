#include "vector.h"

static void argmax_rows(const void *arguments, int first, int end) {
  const struct argmax *op = arguments;
  const int cols = op->x.cols;
  for (int row = first; row < end; row++) {
    const float *x = row_of(op->x, row);
    vec top = splat(-INFINITY);
    for (int c = 0; c < cols; c += LANES) {
      top = maximum(choose(first_lanes(cols - c), load_part(x + c, cols - c), top), top);
    }
    float largest = largest_lane(top);
    op->index[row] = 0;
    for (int c = 0; largest > -INFINITY && c < cols; c += LANES) {
      uint32_t found = to_bits(equal(load_part(x + c, cols - c), splat(largest)));
      if (found) {
        op->index[row] = c + __builtin_ctz(found);
        break;
      }
    }
  }
}

KERNEL(argmax) {
  const struct argmax *op = arguments;
  espalier_each_row(run, argmax_rows, op, live_rows(run, op->live, op->x.rows), op->x.cols);
}

#include "vector.h"

enum { SUM_VECTORS = 4, SUM_COLS = SUM_VECTORS * LANES };

// x.rows is the live count.
static void sum_columns(const void *arguments, int first, int end) {
  const struct sum *op = arguments;
  for (int col = first * SUM_COLS; col < end * SUM_COLS; col += SUM_COLS) {
    int n = op->x.cols - col;
    vec sums[SUM_VECTORS] = {0};
    for (int row = 0; row < op->x.rows; row++) {
      UNROLL for (int v = 0; v < SUM_VECTORS; v++) {
        sums[v] += load_part(row_of(op->x, row) + col + v * LANES, n - v * LANES);
      }
    }
    UNROLL for (int v = 0; v < SUM_VECTORS; v++) {
      float *out = op->out + col + v * LANES;
      store_part(out, load_part(out, n - v * LANES) + sums[v], n - v * LANES);
    }
  }
}

KERNEL(sum) {
  struct sum op = *(const struct sum *)arguments;
  op.x.rows = live_rows(run, op.live, op.x.rows);
  if (op.x.rows > 0) {
    espalier_each_row(run, sum_columns, &op, divide_up(op.x.cols, SUM_COLS), (int64_t)op.x.rows * SUM_COLS);
  }
}

#include "vector.h"

static void pointwise_rows(const void *arguments, int first, int end) {
  const struct pointwise op = *(const struct pointwise *)arguments;
  const int cols = op.x.cols;
  for (int row = first; row < end; row++) {
    uint32_t key = dropout_key(&op.dropout, row);
    for (int c = 0; c < cols; c += LANES) {
      vec x = load_part(row_of(op.x, row) + c, cols - c);
      if (op.gate.data) {
        x = keep(greater(load_part(row_of(op.gate, row) + c, cols - c), splat(0)), x);
      }
      if (op.dropout.keys) {
        x = drop(&op.dropout, key, c, x);
      }
      if (op.add.data) {
        x += load_part(row_of(op.add, row) + c, cols - c);
      }
      store_part(row_of(op.out, row) + c, x, cols - c);
    }
  }
}

KERNEL(pointwise) {
  const struct pointwise *op = arguments;
  espalier_each_row(run, pointwise_rows, op, live_rows(run, op->live, op->x.rows), op->x.cols);
}

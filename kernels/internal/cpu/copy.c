#include "vector.h"

static void copy_rows(const void *arguments, int first, int end) {
  const struct copy *op = arguments;
  for (int row = first; row < end; row++) {
    memcpy(row_of(op->out, op->index ? op->index[row] : row), row_of(op->x, row), op->row_bytes);
  }
}

KERNEL(copy) {
  const struct copy *op = arguments;
  espalier_each_row(run, copy_rows, op, live_rows(run, op->live, op->x.rows), divide_up(op->row_bytes, 16));
}

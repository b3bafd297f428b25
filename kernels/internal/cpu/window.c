#include "window.h"

#include "vector.h"

static void window_rows(const void *arguments, int first, int end) {
  const struct window op = *(const struct window *)arguments;
  const int cols = op.out.cols;
  for (int row = first; row < end; row++) {
    // The columns of out from begin to stop have a counterpart in x.
    const int64_t shift = op.first + (op.index ? op.index[row] : 0);
    const int begin = shift < 0 ? smaller(-shift, cols) : 0;
    const int stop = op.x.cols - shift > begin ? smaller(op.x.cols - shift, cols) : begin;
    const float *x = row_of(op.x, row);
    float *out = row_of(op.out, row);
    if (!op.accumulate) {
      memset(out, 0, sizeof(float) * begin);
      memset(out + stop, 0, sizeof(float) * (cols - stop));
    }
    for (int c = begin; c < stop; c += LANES) {
      const vec values = load_part(x + (shift + c), stop - c);
      store_part(out + c, op.accumulate ? values + load_part(out + c, stop - c) : values, stop - c);
    }
  }
}

KERNEL(window) {
  const struct window *op = arguments;
  espalier_each_row(run, window_rows, op, live_rows(run, op->live, op->x.rows), op->out.cols);
}

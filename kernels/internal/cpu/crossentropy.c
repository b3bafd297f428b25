#include "vector.h"

static void crossentropy_rows(const void *arguments, int first, int end) {
  const struct crossentropy op = *(const struct crossentropy *)arguments;
  const int cols = op.logits.cols, whole = cols / LANES * LANES;
  const lanes tail = first_lanes(cols - whole);
  for (int row = first; row < end; row++) {
    float *x = row_of(op.logits, row);
    const float labelled = x[op.labels[row]];
    const vec rest = choose(tail, load_part(x + whole, cols - whole), splat(-INFINITY));
    vec top = rest;
    for (int c = 0; c < whole; c += LANES) {
      top = maximum(load(x + c), top);
    }
    const float largest = largest_lane(top);

    vec total = exponential(rest - largest), spread = keep(tail, rest - largest);
    store_part(x + whole, total, op.scale ? cols - whole : 0);
    for (int c = 0; c < whole; c += LANES) {
      __builtin_prefetch(x + op.logits.stride + c, 0, 2);  // The next row arrives meanwhile.
      vec shifted = load(x + c) - largest, power = exponential(shifted);
      spread += shifted;
      total += power;
      if (op.scale) {
        store(x + c, power);
      }
    }
    const float sum = sum_lanes(total), log_sum = logf(sum), nll = log_sum - (labelled - largest);
    float *losses = row_of(op.losses, row);
    losses[0] = op.smoothing > 0
                    ? (1 - op.smoothing) * nll + op.smoothing * (log_sum - sum_lanes(spread) / cols)
                    : nll;
    losses[1] = nll;

    if (op.scale) {
      vec factor = splat(*op.scale / sum), uniform = splat(-*op.scale * op.smoothing / cols);
      for (int c = 0; c < cols; c += LANES) {
        store_part(x + c, fused(load_part(x + c, cols - c), factor, uniform), cols - c);
      }
      x[op.labels[row]] -= *op.scale * (1 - op.smoothing);
    }
  }
}

KERNEL(crossentropy) {
  const struct crossentropy *op = arguments;
  espalier_each_row(run, crossentropy_rows, op, live_rows(run, op->live, op->logits.rows), op->logits.cols);
}

// Moves gradients and moments between the layouts, in place. A task takes one whole tensor, in the
// direction in which it overwrites only what it has read.
#include "compact.h"

enum { COMPACT_STATES = 3, COMPACT_RUN = 512 };

static void compact_tensor(struct matrix m, struct matrix mask) {
  float *to = m.data;
  for (int row = 0; row < m.rows; row++) {
    for (int64_t col = 0; col < m.cols; col += COMPACT_RUN) {
      float kept[COMPACT_RUN + LANES];
      const int end = smaller(col + COMPACT_RUN, m.cols);
      const int count = compress_row(kept, row_of(m, row) + col, bits_of(mask, row), (int)col, end);
      memcpy(to, kept, count * sizeof(float));
      to += count;
    }
  }
}

static void spread_tensor(struct matrix m, struct matrix mask, int64_t kept) {
  const float *from = (float *)m.data + kept;
  for (int row = m.rows - 1; row >= 0; row--) {
    for (int c = round_up(m.cols, LANES) - LANES; c >= 0; c -= LANES) {
      const uint32_t bits = mask_bits(bits_of(mask, row), c);
      from -= __builtin_popcount(bits);
      store_part(row_of(m, row) + c, load_spread(from, bits), m.cols - c);
    }
  }
}

static void compact_task(const void *arguments, int task, struct worker *worker) {
  (void)worker;
  const struct compact *op = arguments;
  const struct parameter *p = &op->parameters.items[task % op->parameters.count];
  const struct matrix states[COMPACT_STATES] = {p->grad, p->mean, p->variance};
  const struct matrix m = states[task / op->parameters.count];
  if (!m.data || !is_compact(p->w.starts)) {
    return;
  }
  if (op->undo) {
    spread_tensor(m, p->w.mask, p->w.starts[m.rows]);
  } else {
    compact_tensor(m, p->w.mask);
  }
}

KERNEL(compact) {
  const struct compact *op = arguments;
  espalier_parallel(run, compact_task, op, op->parameters.count * COMPACT_STATES);
}

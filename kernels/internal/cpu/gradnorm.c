#include "vector.h"

// The squares in float64, for the rare piece whose sum leaves float32's range.
static double exact_squares(const struct parameter *p, const struct piece *piece) {
  double sum = 0;
  for (int row = piece->first; row < piece->end; row++) {
    for (int c = 0; c < p->grad.cols; c += LANES) {
      vec g = load_kept(row_of(p->grad, row), bits_of(p->w.mask, row), c, p->grad.cols);
      for (int i = 0; i < LANES; i++) {
        sum += (double)g[i] * g[i];
      }
    }
  }
  return sum;
}

static void gradnorm_task(const void *arguments, int task, struct worker *worker) {
  (void)worker;
  const struct parameters *all = arguments;
  struct piece *piece = &all->pieces.items[task];
  const struct parameter *p = &all->items[piece->part];
  const int cols = p->grad.cols, run = 64 * LANES;
  double sum = 0;
  uvec seen = splat_word(0);
  for (int row = piece->first; row < piece->end; row++) {
    const float *grad = row_of(p->grad, row);
    const uint32_t *mask = bits_of(p->w.mask, row);
    for (int64_t first = 0; first < cols; first += run) {
      vec squares = splat(0);
      for (int c = (int)first, end = smaller(first + run, cols); c < end; c += LANES) {
        __builtin_prefetch(grad + c + 1024, 0, 2);
        vec g = load_kept(grad, mask, c, cols);
        squares = fused(g, g, squares);
        seen |= (uvec)g << 1;
      }
      sum += sum_lanes(squares);
    }
  }
  bool any = to_bits(below(splat_word(0), seen));
  piece->sum = isinf(sum) || (any && sum < 1e-24) ? exact_squares(p, piece) : sum;
}

KERNEL(gradnorm) {
  const struct gradnorm *op = arguments;
  struct pieces pieces = op->parameters.pieces;
  espalier_parallel(run, gradnorm_task, &op->parameters, pieces.count);
  double sum = 0;
  for (int i = 0; i < pieces.count; i++) {
    sum += pieces.items[i].sum;
  }
  *op->norm = (float)sqrt(sum);
}

// A task takes one slab of columns of one sequence. It goes down the rows twice, for the highest scores and
// then for the sums, and reads a whole row of the slab at a time.
#include "softmaxmean.h"

#include "functions.h"

enum { MEAN_SLAB_COLS = 256, MEAN_SLAB_VECTORS = MEAN_SLAB_COLS / LANES };

static void softmax_mean_slab(const void *arguments, int task, struct worker *worker) {
  (void)worker;
  const struct softmax_mean op = *(const struct softmax_mean *)arguments;
  const int slabs = divide_up(op.out.cols, MEAN_SLAB_COLS);
  const int sequence = task / slabs, col = task % slabs * MEAN_SLAB_COLS;
  const int start = op.start[sequence] - op.first, cols = smaller(op.out.cols - col, MEAN_SLAB_COLS);
  const int first = larger(start, 0), end = smaller(start + op.length[sequence], op.scores.rows);
  if (first >= end) {
    return;
  }
#define EACH for (int i = 0, at = 0; at < cols; i++, at += LANES)
  float *log_sum = row_of(op.log_sum, sequence) + col, *out = row_of(op.out, sequence) + col;
  vec highest[MEAN_SLAB_VECTORS], total[MEAN_SLAB_VECTORS], sum[MEAN_SLAB_VECTORS];
  // The earlier rows count as one, whose score is their log_sum and whose value is their mean.
  const bool continues = start < 0;
  EACH {
    highest[i] = continues ? load_part(log_sum + at, cols - at) : splat(-INFINITY);
  }
  for (int row = first; row < end; row++) {
    const float *scores = row_of(op.scores, row) + col;
    EACH {
      highest[i] = maximum(load_part(scores + at, cols - at), highest[i]);
    }
  }
  EACH {
    total[i] = continues ? exponential(load_part(log_sum + at, cols - at) - highest[i]) : splat(0);
    sum[i] = continues ? total[i] * load_part(out + at, cols - at) : splat(0);
  }
  for (int row = first; row < end; row++) {
    const float *scores = row_of(op.scores, row) + col, *values = row_of(op.values, row) + col;
    EACH {
      const vec weight = exponential(load_part(scores + at, cols - at) - highest[i]);
      total[i] += weight;
      sum[i] = fused(weight, load_part(values + at, cols - at), sum[i]);
    }
  }
  EACH {
    store_part(log_sum + at, highest[i] + log_of(total[i]), cols - at);
    store_part(out + at, sum[i] / total[i], cols - at);
  }
#undef EACH
}

KERNEL(softmax_mean) {
  const struct softmax_mean *op = arguments;
  const int sequences = live_rows(run, op->live, op->out.rows);
  espalier_parallel(run, softmax_mean_slab, op, sequences * divide_up(op->out.cols, MEAN_SLAB_COLS));
}

// Unfold and its gradient. They go an element at a time, since a product that costs far more follows.
#include "convolution.h"

#include "vector.h"

struct unfold_job {
  struct unfold op;
  int rows;
};

// The row of m that lies `shift` after `row`, or NULL if the sequence has none.
INLINE const float *neighbour(const struct unfold_job *job, struct matrix m, int row, int shift) {
  const int64_t other = (int64_t)row + shift;
  const int32_t *owners = job->op.owners;
  return other >= 0 && other < job->rows && owners[other] == owners[row] ? row_of(m, other) : NULL;
}

static void unfold_rows(const void *arguments, int first, int end) {
  const struct unfold_job job = *(const struct unfold_job *)arguments;
  const int width = job.op.width;
  for (int row = first; row < end; row++) {
    float *out = row_of(job.op.wide, row);
    for (int k = 0; k < width; k++) {
      const float *x = neighbour(&job, job.op.narrow, row, k - (width - 1) / 2);
      for (int c = 0; c < job.op.narrow.cols; c++) {
        out[c * width + k] = x ? x[c] : 0;
      }
    }
  }
}

static void unfold_grad_rows(const void *arguments, int first, int end) {
  const struct unfold_job job = *(const struct unfold_job *)arguments;
  const int width = job.op.width, cols = job.op.narrow.cols;
  for (int row = first; row < end; row++) {
    float *dx = row_of(job.op.narrow, row);
    if (!job.op.accumulate) {
      memset(dx, 0, sizeof(float) * cols);
    }
    for (int k = 0; k < width; k++) {
      const float *d_out = neighbour(&job, job.op.wide, row, (width - 1) / 2 - k);
      for (int c = 0; d_out && c < cols; c++) {
        dx[c] += d_out[c * width + k];
      }
    }
  }
}

KERNEL(unfold) {
  const struct unfold *op = arguments;
  const struct unfold_job job = {*op, live_rows(run, op->live, op->narrow.rows)};
  espalier_each_row(run, op->gradient ? unfold_grad_rows : unfold_rows, &job, job.rows, op->wide.cols);
}

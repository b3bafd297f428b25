// The product of a few rows with weights as they lie, for decoding: dot products along the depth,
// which read each weight from memory once and pack nothing.
#include "product.h"

// THIN_HEIGHT rows of X against THIN_WIDTH rows of weights keep their sums in registers.
enum { THIN_HEIGHT = REGISTERS / 8, THIN_WIDTH = 4, THIN_TASK_COLS = 64 };

struct thin_job {
  const struct product *product;
  bool bf16;
};

INLINE void thin_tile(const struct product *p, int row, int height, int col, bool bf16, float *to) {
  vec sums[THIN_HEIGHT][THIN_WIDTH];
  const float *w[THIN_WIDTH];
  const uint32_t *mask[THIN_WIDTH];
  UNROLL for (int j = 0; j < THIN_WIDTH; j++) {
    w[j] = row_of(p->b, smaller(col + j, p->cols - 1));
    mask[j] = bits_of(p->b_mask, smaller(col + j, p->cols - 1));
    UNROLL for (int r = 0; r < height; r++) {
      sums[r][j] = splat(0);
    }
  }
  for (int k = 0; k < p->depth; k += LANES) {
    vec x[THIN_HEIGHT];
    UNROLL for (int r = 0; r < height; r++) {
      x[r] = operand(load_part(row_of(p->a, row + r) + k, p->depth - k), bf16);
    }
    UNROLL for (int j = 0; j < THIN_WIDTH; j++) {
      __builtin_prefetch(w[j] + THIN_WIDTH * p->b.stride + k);
      vec weights = operand(load_kept(w[j], mask[j], k, p->depth), bf16);
      UNROLL for (int r = 0; r < height; r++) {
        sums[r][j] = fused(x[r], weights, sums[r][j]);
      }
    }
  }
  UNROLL for (int r = 0; r < height; r++) {
    UNROLL for (int j = 0; j < THIN_WIDTH; j++) {
      to[r * THIN_TASK_COLS + j] = sum_lanes(sums[r][j]);
    }
  }
}

static void thin_task(const void *argument, int task, struct worker *worker) {
  const struct thin_job *job = argument;
  const struct product p = *job->product;
  float *sums = worker->space;
  int col = task * THIN_TASK_COLS, cols = smaller(THIN_TASK_COLS, p.cols - col);
  for (int c = 0; c < cols; c += THIN_WIDTH) {
    int row = 0;
    for (; row + THIN_HEIGHT <= p.rows; row += THIN_HEIGHT) {
      thin_tile(&p, row, THIN_HEIGHT, col + c, job->bf16, sums + row * THIN_TASK_COLS + c);
    }
    for (; row < p.rows; row++) {
      thin_tile(&p, row, 1, col + c, job->bf16, sums + row * THIN_TASK_COLS + c);
    }
  }
  finish(&p.epilogue, sums, THIN_TASK_COLS, 0, col, p.rows, cols);
}

void FAMILY(espalier_thin)(const struct run *run, const struct product *product) {
  struct thin_job job = {product, run->machine.bf16};
  espalier_parallel(run, thin_task, &job, divide_up(product->cols, THIN_TASK_COLS));
}

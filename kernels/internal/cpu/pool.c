#include "score.h"

// Each unit is one word of Alive: up to 32 blocks side by side.
static void pool_words(const void *arguments, int first, int end) {
  const struct blocks op = *(const struct blocks *)arguments;
  const int words = divide_up(op.alive.cols, 32);
  for (int unit = first; unit < end; unit++) {
    const int down = unit / words, word = unit % words, blocks = smaller(32, op.alive.cols - 32 * word);
    const int begin = 32 * word * op.cols, stop = begin + blocks * op.cols;
    double sums[32] = {0};
    uint32_t alive = 0;
    for (int row = down * op.rows; row < (down + 1) * op.rows; row++) {
      const struct scored_row scored = scored_row_of(&op.scored, row);
      for (int col = begin; col < stop; col += LANES) {
        vec scores = scores_at(&scored, col);
        for (uint32_t kept = mask_bits(bits_of(op.scored.mask, row), col); kept; kept &= kept - 1) {
          int lane = __builtin_ctz(kept), block = (col + lane - begin) / op.cols;
          double score = scores[lane];
          sums[block] += op.squares ? score * score : score;
          alive |= 1u << block;
        }
      }
    }
    for (int block = 0; block < blocks; block++) {
      row_of(op.sums, down)[32 * word + block] = (float)sums[block];
    }
    bits_of(op.alive, down)[word] = alive;
  }
}

KERNEL(pool) {
  const struct blocks *op = arguments;
  espalier_each_row(run, pool_words, op, op->alive.rows * divide_up(op->alive.cols, 32),
                    (int64_t)op->rows * op->cols * smaller(32, op->alive.cols));
}

static void spread_rows(const void *arguments, int first, int end) {
  const struct blocks op = *(const struct blocks *)arguments;
  for (int row = first; row < end; row++) {
    const uint32_t *alive = bits_of(op.alive, row / op.rows);
    uint32_t *mask = bits_of(op.scored.mask, row);
    for (int block = 0; block < op.alive.cols; block++) {
      const uint32_t dead = (alive[block / 32] >> block % 32 & 1) - 1;
      const int stop = (block + 1) * op.cols;
      for (int col = block * op.cols; col < stop; col = (col | 31) + 1) {
        mask[col / 32] &= ~(dead & columns_in_word(col / 32, stop) & UINT32_MAX << col % 32);
      }
    }
  }
}

KERNEL(spread) {
  const struct blocks *op = arguments;
  espalier_each_row(run, spread_rows, op, op->scored.mask.rows, op->scored.mask.cols);
}

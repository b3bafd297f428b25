#include "score.h"

// Each lane has a block. A row's choices are indexed by their four bits.
struct row_choices {
  vec sums[16];
  uvec counts[16];
};

static const uint32_t column_pairs[6] = {0x3, 0x5, 0x6, 0x9, 0xA, 0xC};

// Sums each pair of columns, in the LANES blocks from col on.
INLINE void list_choices(const struct scored *matrix, int row, int col, struct row_choices *choices) {
  const struct scored_row scored = scored_row_of(matrix, row);
  float scores[4 * LANES] = {0};
  uint32_t kept[4] = {0};
  for (int i = 0; i < 4 && col + i * LANES < scored.cols; i++) {
    kept[i] = mask_bits(bits_of(matrix->mask, row), col + i * LANES);
    store(scores + i * LANES, keep(from_bits(kept[i]), scores_at(&scored, col + i * LANES)));
  }
  vec columns[4] = {0};
  uvec counts[4] = {0};
  for (int at = 0; at < 4 * LANES; at++) {
    columns[at % 4][at / 4] = scores[at];
    counts[at % 4][at / 4] = kept[at / LANES] >> at % LANES & 1;
  }
  for (int i = 0; i < 6; i++) {
    const uint32_t pair = column_pairs[i];
    const int first = __builtin_ctz(pair), second = 31 - __builtin_clz(pair);
    choices->sums[pair] = columns[first] + columns[second];
    choices->counts[pair] = counts[first] + counts[second];
  }
}

// Returns each block's best pattern, four bits to a row.
INLINE uvec best_patterns(const struct row_choices rows[4]) {
  uvec best = splat_word(0), best_count = best, best_rank = best;
  for (int i = 0; i < 6 * 6 * 6; i++) {
    // The last row takes the columns that have only one so far.
    const uint32_t a = column_pairs[i / 36], b = column_pairs[i / 6 % 6], c = column_pairs[i % 6],
                   d = a ^ b ^ c;
    if ((a | b | c) != 0xF || (a & b & c) != 0) {
      continue;
    }
    const uvec count = rows[0].counts[a] + rows[1].counts[b] + rows[2].counts[c] + rows[3].counts[d];
    const uvec rank = ranks_of(rows[0].sums[a] + rows[1].sums[b] + rows[2].sums[c] + rows[3].sums[d]);
    const uvec better = (uvec)((count > best_count) | ((count == best_count) & (rank > best_rank)));
    best ^= better & (best ^ (a | b << 4 | c << 8 | d << 12));
    best_count ^= better & (best_count ^ count);
    best_rank ^= better & (best_rank ^ rank);
  }
  return best;
}

static void transposable_bands(const void *arguments, int first, int end) {
  const struct leaders op = *(const struct leaders *)arguments;
  for (int top = 4 * first; top < 4 * end; top += 4) {
    for (int left = 0; left < op.out.cols; left += 4 * LANES) {
      struct row_choices rows[4];
      for (int i = 0; i < 4; i++) {
        list_choices(&op.scored, top + i, left, &rows[i]);
      }
      const uvec best = best_patterns(rows);
      for (int col = left; col < smaller(left + 4 * LANES, op.out.cols); col += 4) {
        for (int i = 0; i < 4; i++) {
          uint32_t *word = &bits_of(op.out, top + i)[col / 32];
          const uint32_t chosen = (best[(col - left) / 4] >> 4 * i & 0xF) << col % 32;
          *word = (col % 32 ? *word : 0) | (chosen & bits_of(op.scored.mask, top + i)[col / 32]);
        }
      }
    }
  }
}

KERNEL(transposable) {
  const struct leaders *op = arguments;
  espalier_each_row(run, transposable_bands, op, op->out.rows / 4, (int64_t)4 * op->out.cols);
}

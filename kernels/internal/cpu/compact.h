// The compact layout of gradients and moments: the kept ones side by side, in the order of the mask.
#ifndef ESPALIER_COMPACT_H
#define ESPALIER_COMPACT_H

#include "vector.h"

INLINE bool is_compact(const int64_t *starts) {
  return starts && starts[0] == 0;
}

// The place of the first kept element at or after col, which lies in the matrix.
INLINE int64_t compact_place(const int64_t *starts, struct matrix mask, int row, int col) {
  const uint32_t *bits = bits_of(mask, row);
  int64_t place = starts[row] + __builtin_popcount(bits[col / 32] & ((1u << col % 32) - 1));
  for (int word = 0; word < col / 32; word++) {
    place += __builtin_popcount(bits[word]);
  }
  return place;
}

// Loads a value for each set bit into that bit's lane, with zeros in the others.
INLINE vec load_spread(const float *from, uint32_t bits) {
  return spread(bits, load_part(from, __builtin_popcount(bits)));
}

// The kept part of the columns from col to end, side by side, with garbage for a vector beyond. `from` is
// at col, a multiple of LANES. It returns their number.
INLINE int compress_row(float *to, const float *from, const uint32_t *mask, int col, int end) {
  int count = 0;
  for (int c = col; c < end; c += LANES) {
    const uint32_t bits = mask_bits(mask, c);
    compress(to + count, bits, load_part(from + (c - col), end - c));
    count += __builtin_popcount(bits);
  }
  return count;
}

// Tells a profile what share of the gradients an op passes over.
static inline void account_for_layout(const struct run *run, const struct parameters *all) {
  double used = 0, whole = 0;
  for (const struct parameter *p = all->items; p < all->items + all->count; p++) {
    const double size = (double)p->grad.rows * p->grad.cols;
    used += is_compact(p->w.starts) ? (double)p->w.starts[p->grad.rows] : size;
    whole += size;
  }
  run->account->live_share = whole > 0 ? used / whole : 1;
}

#endif

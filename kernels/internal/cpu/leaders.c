#include "score.h"

static void leaders_rows(const void *arguments, int first, int end) {
  const struct leaders op = *(const struct leaders *)arguments;
  for (int row = first; row < end; row++) {
    const struct scored_row scored = scored_row_of(&op.scored, row);
    for (int word = 0; word < divide_up(scored.cols, 32); word++) {
      const uint32_t kept = bits_of(op.scored.mask, row)[word];
      float padded[3 * 32] = {0}, *ranks = padded + 32;  // a pruned weight ranks below all others
      for (int at = 0; at < 32; at += LANES) {
        store(ranks + at, keep(from_bits(kept >> at), (vec)ranks_of(scores_at(&scored, 32 * word + at))));
      }
      uint32_t leaders = 0;
      for (int at = 0; at < 32; at += LANES) {
        const uvec own = (uvec)load(ranks + at),
                   place = (lane_numbers() + (uint32_t)at) & (uint32_t)(op.m - 1);
        uvec ahead = splat_word(0);
        for (uint32_t gap = 1; gap < (uint32_t)op.m; gap++) {
          ahead -= (uvec)((place >= gap) & ((uvec)load(ranks + at - gap) > own));
          ahead -= (uvec)((place < op.m - gap) & ((uvec)load(ranks + at + gap) >= own));
        }
        leaders |= to_bits(below(ahead, splat_word(op.n))) << at;
      }
      bits_of(op.out, row)[word] = leaders & kept;
    }
  }
}

KERNEL(leaders) {
  const struct leaders *op = arguments;
  espalier_each_row(run, leaders_rows, op, op->out.rows, op->out.cols);
}

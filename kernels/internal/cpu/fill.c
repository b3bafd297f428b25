#include "vector.h"

enum { FILL_WORDS = 1 << 16 };

static void fill_runs(const void *arguments, int first, int end) {
  const struct fill *op = arguments;
  vec word = (vec)splat_word(op->word);
  for (int64_t at = (int64_t)first * FILL_WORDS; at < (int64_t)end * FILL_WORDS && at < op->words;
       at += LANES) {
    store_part((float *)op->out + at, word, smaller(op->words - at, LANES));
  }
}

KERNEL(fill) {
  const struct fill *op = arguments;
  espalier_each_row(run, fill_runs, op, divide_up(op->words, FILL_WORDS), FILL_WORDS);
}

#include "vector.h"

typedef uint64_t wide_vec __attribute__((vector_size(8 * LANES)));

static void checksum_task(const void *arguments, int task, struct worker *worker) {
  (void)worker;
  const struct checksum *op = arguments;
  struct piece *piece = &op->pieces.items[task];
  const struct matrix m = op->words[piece->part];
  wide_vec sums = {0};
  for (int row = piece->first; row < piece->end; row++) {
    const uint32_t key = mix(mix((uint32_t)piece->part + 1) + (uint32_t)row);
    for (int c = 0; c < m.cols; c += LANES) {
      const uvec hashes = mix_lanes((uvec)load_part(row_of(m, row) + c, m.cols - c) ^ random_lanes(key, c));
      sums += __builtin_convertvector((uvec)keep(first_lanes(m.cols - c), (vec)hashes), wide_vec);
    }
  }
  piece->count = 0;
  for (int i = 0; i < LANES; i++) {
    piece->count += (int64_t)sums[i];
  }
}

KERNEL(checksum) {
  const struct checksum *op = arguments;
  espalier_parallel(run, checksum_task, op, op->pieces.count);
  *op->sum = 0;
  for (int i = 0; i < op->pieces.count; i++) {
    *op->sum += (uint64_t)op->pieces.items[i].count;
  }
}

// AdamW and SGD. Memory sets their pace, so a vector with no kept weight is left alone, but for a look
// at its gradient.
#include "vector.h"

struct update_job {
  struct update op;
  bool skip;
  float clip, step, unbias;
};

static void update_task(const void *argument, int task, struct worker *worker) {
  (void)worker;
  const struct update_job job = *(const struct update_job *)argument;
  const struct update op = job.op;
  const struct piece *piece = &op.parameters.pieces.items[task];
  const struct parameter p = op.parameters.items[piece->part];
  const float shrink = p.decay ? 1 - *op.rate * op.weight_decay : 1;
  const int cols = p.grad.cols;
  for (int row = piece->first; row < piece->end; row++) {
    const uint32_t *mask = bits_of(p.w.mask, row);
    for (int c = 0; c < cols; c += LANES) {
      const int n = cols - c;
      const uint32_t bits = job.skip ? 0 : mask_bits(mask, c);
      float *grad = row_of(p.grad, row) + c, *values = row_of(p.w.values, row) + c;
      vec g = load_part(grad, n);
      if (bits || to_bits(below(splat_word(0), (uvec)g))) {
        store_part(grad, splat(0), n);
      }
      if (!bits) {
        continue;
      }
      const lanes kept = from_bits(bits);
      vec direction = g *= job.clip;
      if (p.mean.data) {
        float *mean = row_of(p.mean, row) + c;
        vec before = load_part(mean, n);
        direction = fused(before, splat(op.beta1), op.corrections ? g * (1 - op.beta1) : g);
        store_part(mean, change(kept, direction, before), n);
      }
      if (op.corrections) {
        float *variance = row_of(p.variance, row) + c;
        vec before = load_part(variance, n), after = fused(before, splat(op.beta2), g * (1 - op.beta2) * g);
        store_part(variance, change(kept, after, before), n);
        direction /= fused(square_root(after), splat(job.unbias), splat(op.epsilon));
      }
      vec w = load_part(values, n);
      store_part(values, change(kept, fused(direction, splat(-job.step), w * shrink), w), n);
    }
  }
}

kernel_function FAMILY(espalier_pack);

KERNEL(update) {
  const struct update *op = arguments;
  struct update_job job = {
      .op = *op,
      .skip = !isfinite(*op->norm),
      .clip = op->clip > 0 ? fminf(1, op->clip / (*op->norm + 1e-6f)) : 1,
      .step = op->corrections ? *op->rate / op->corrections[0] : *op->rate,
      .unbias = op->corrections ? 1 / sqrtf(op->corrections[1]) : 1,
  };
  espalier_parallel(run, update_task, &job, op->parameters.pieces.count);
  FAMILY(espalier_pack)(run, &op->packing);
}

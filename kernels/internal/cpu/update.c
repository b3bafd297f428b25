// AdamW and SGD. Memory sets their pace.
//
// In dense and masked storage, a vector with no kept weight is left alone, but for a look at its gradient,
// and the matrix is packed afresh. In kept storage a task takes a row of tiles: it updates their weights in
// one flat pass, and then copies them into the packed forms.
#include "packed.h"

struct update_job {
  struct update op;
  refresh_function *refresh;
  bool skip, bf16;
  float clip, step, unbias;
};

// Moves on the moments of the kept ones among n weights, from place `at`, and returns their directions.
INLINE vec direction_of(const struct update_job *job, const struct parameter *p, int64_t at, vec g, int n,
                        lanes kept) {
  const struct update *op = &job->op;
  vec direction = g *= job->clip;
  if (p->mean.data) {
    float *mean = (float *)p->mean.data + at;
    vec before = load_part(mean, n);
    direction = fused(before, splat(op->beta1), op->corrections ? g * (1 - op->beta1) : g);
    store_part(mean, change(kept, direction, before), n);
  }
  if (op->corrections) {
    float *variance = (float *)p->variance.data + at;
    vec before = load_part(variance, n), after = fused(before, splat(op->beta2), g * (1 - op->beta2) * g);
    store_part(variance, change(kept, after, before), n);
    direction /= fused(square_root(after), splat(job->unbias), splat(op->epsilon));
  }
  return direction;
}

INLINE float shrink_of(const struct update_job *job, const struct parameter *p) {
  return p->decay ? 1 - *job->op.rate * job->op.weight_decay : 1;
}

INLINE void move_weights(float *values, int n, lanes kept, vec direction, float step, float shrink) {
  vec w = load_part(values, n);
  store_part(values, change(kept, fused(direction, splat(-step), w * shrink), w), n);
}

static void update_task(const void *argument, int task, struct worker *worker) {
  (void)worker;
  const struct update_job job = *(const struct update_job *)argument;
  const struct piece *piece = &job.op.parameters.pieces.items[task];
  const struct parameter p = job.op.parameters.items[piece->part];
  if (p.w.starts.data) {
    return;
  }
  const float shrink = shrink_of(&job, &p);
  const int cols = p.grad.cols;
  for (int row = piece->first; row < piece->end; row++) {
    const uint32_t *mask = bits_of(p.w.mask, row);
    for (int c = 0; c < cols; c += LANES) {
      const int n = cols - c;
      const uint32_t bits = job.skip ? 0 : mask_bits(mask, c);
      float *grad = row_of(p.grad, row) + c;
      vec g = load_part(grad, n);
      if (bits || to_bits(below(splat_word(0), (uvec)g))) {
        store_part(grad, splat(0), n);
      }
      if (bits) {
        const vec direction = direction_of(&job, &p, row * p.grad.stride + c, g, n, from_bits(bits));
        move_weights(row_of(p.w.values, row) + c, n, from_bits(bits), direction, job.step, shrink);
      }
    }
  }
}

static void update_band(const void *argument, int task, struct worker *worker) {
  const struct update_job job = *(const struct update_job *)argument;
  const struct piece *band = &job.op.bands.items[task];
  const struct parameter p = job.op.parameters.items[band->part];
  const float shrink = shrink_of(&job, &p);
  const int64_t end = row_end(p.w.starts, band->end - 1);
  for (int64_t at = row_begin(p.w.starts, band->first); at < end; at += LANES) {
    const int n = smaller(end - at, LANES);
    float *grad = (float *)p.grad.data + at;
    if (!job.skip) {
      const vec direction = direction_of(&job, &p, at, load_part(grad, n), n, from_bits(ALL_LANES));
      move_weights((float *)p.w.values.data + at, n, from_bits(ALL_LANES), direction, job.step, shrink);
    }
    store_part(grad, splat(0), n);
  }
  const int tiles = !job.skip && p.w.packed && p.w.packed->forms > 0 ? tiles_along(p.w.values.cols) : 0;
  for (int across = 0; across < tiles; across++) {
    job.refresh(&p.w, band->first / SPARSE_TILE * tiles + across, job.bf16, worker);
  }
}

kernel_function FAMILY(espalier_pack);

KERNEL(update) {
  const struct update *op = arguments;
  static refresh_function *const refresh[] = PAIRINGS(espalier_refresh_tile);
  struct update_job job = {
      .op = *op,
      .refresh = refresh[run->machine.pairing],
      .skip = !isfinite(*op->norm),
      .bf16 = run->machine.bf16,
      .clip = op->clip > 0 ? fminf(1, op->clip / (*op->norm + 1e-6f)) : 1,
      .step = op->corrections ? *op->rate / op->corrections[0] : *op->rate,
      .unbias = op->corrections ? 1 / sqrtf(op->corrections[1]) : 1,
  };
  espalier_parallel(run, update_task, &job, op->parameters.pieces.count);
  espalier_parallel(run, update_band, &job, op->bands.count);
  FAMILY(espalier_pack)(run, &op->packing);
  account_for_room(run, &op->parameters);
}

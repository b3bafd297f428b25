// AdamW and SGD. Memory sets their pace.
//
// In the dense layout, a vector with no kept weight is left alone, but for a look at its gradient, and
// the matrix is packed afresh. In the compact one, a task takes a row of tiles. It turns their gradients
// into directions in one flat pass, and then moves each weight and its packed copies together.
#include "packed.h"

struct update_job {
  struct update op;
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
  if (is_compact(p.w.starts)) {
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

// For a matrix with no sparse form. The directions lie in its gradient.
static void move_rows(const struct update_job *job, const struct parameter *p, const struct piece *band) {
  const float step = job->step, shrink = shrink_of(job, p);
  const float *directions = (float *)p->grad.data + p->w.starts[band->first];
  const int cols = p->grad.cols;
  for (int row = band->first; row < band->end; row++) {
    const uint32_t *mask = bits_of(p->w.mask, row);
    float *values = row_of(p->w.values, row);
    for (int c = 0; c < cols; c += LANES) {
      const uint32_t bits = mask_bits(mask, c);
      move_weights(values + c, cols - c, from_bits(bits), load_spread(directions, bits), step, shrink);
      directions += __builtin_popcount(bits);
    }
  }
}

// Where a line of a tile has its places and weights: one in each step.
struct line {
  const uint8_t *place;
  float *weight;
  int length;
};

enum { STEP_FLOATS = sizeof(struct step) / sizeof(float), UPDATE_AHEAD = 8 };

// Out of line, GCC 12 takes its loop's stores for null accesses, and drops the call.
INLINE void find_lines(struct line lines[SPARSE_TILE], struct group *group, int count) {
  for (; count > 0; count -= GROUP, group = next_group(group)) {
    for (int slot = 0; slot < GROUP; slot++) {
      lines[group->line[slot]] =
          (struct line){group->steps->place + slot, group->steps->weight + slot, group->length[slot]};
    }
  }
}

// Moves the weights of one tile. Their places in the packed forms follow from the mask, and so stay.
// `directions` has each row's next one.
static void move_tile(const struct update_job *job, const struct parameter *p, const struct piece *band,
                      int across, const float *directions[SPARSE_TILE]) {
  const struct packed *packed = p->w.packed;
  const int tile = band->first / SPARSE_TILE * tiles_along(p->grad.cols) + across;
  const int height = band->end - band->first, width = tile_length(p->grad.cols, across);
  const bool both = packed->forms == FORMS, bf16 = job->bf16;
  const float step = job->step, shrink = shrink_of(job, p);
  struct line rows[SPARSE_TILE], columns[SPARSE_TILE];
  find_lines(rows, first_group(packed, tile, BY_ROWS), height);
  if (both) {
    find_lines(columns, first_group(packed, tile, BY_COLUMNS), width);
  }
  for (int r = 0; r < height; r++) {
    float *values = row_of(p->w.values, band->first + r) + across * SPARSE_TILE;
    const float *ahead = values + UPDATE_AHEAD * p->w.values.stride;
    for (int c = 0; r + UPDATE_AHEAD < height && c < width; c += 16) {
      const uint32_t bits =
          bits_of(p->w.mask, band->first + r + UPDATE_AHEAD)[(across * SPARSE_TILE + c) / 32];
      __builtin_prefetch(bits >> c % 32 & 0xFFFF ? ahead + c : values, 1, 2);
    }
    const struct line row = rows[r];
    const float *direction = directions[r];
    for (int i = 0; i < row.length; i++) {
      const int c = row.place[i * sizeof(struct step)];
      float w = values[c] = fused_one(direction[i], -step, values[c] * shrink);
      w = bf16 ? round_bf16(splat(w))[0] : w;
      row.weight[i * STEP_FLOATS] = w;
      if (both) {
        *columns[c].weight = w;
        columns[c].weight += STEP_FLOATS;
      }
    }
    directions[r] += row.length;
  }
}

static void update_band(const void *argument, int task, struct worker *worker) {
  (void)worker;
  const struct update_job job = *(const struct update_job *)argument;
  const struct piece *band = &job.op.bands.items[task];
  const struct parameter p = job.op.parameters.items[band->part];
  if (!is_compact(p.w.starts)) {
    return;
  }
  float *grad = p.grad.data;
  const int64_t first = p.w.starts[band->first], end = p.w.starts[band->end];
  if (!job.skip) {
    for (int64_t at = first; at < end; at += LANES) {
      const int n = smaller(end - at, LANES);
      store_part(grad + at, direction_of(&job, &p, at, load_part(grad + at, n), n, from_bits(ALL_LANES)), n);
    }
    if (p.w.packed && p.w.packed->forms > 0) {
      const float *directions[SPARSE_TILE];
      for (int row = band->first; row < band->end; row++) {
        directions[row - band->first] = grad + p.w.starts[row];
      }
      for (int across = 0; across < tiles_along(p.grad.cols); across++) {
        move_tile(&job, &p, band, across, directions);
      }
    } else {
      move_rows(&job, &p, band);
    }
  }
  memset(grad + first, 0, (end - first) * sizeof(float));
}

kernel_function FAMILY(espalier_pack);

KERNEL(update) {
  const struct update *op = arguments;
  struct update_job job = {
      .op = *op,
      .skip = !isfinite(*op->norm),
      .bf16 = run->machine.bf16,
      .clip = op->clip > 0 ? fminf(1, op->clip / (*op->norm + 1e-6f)) : 1,
      .step = op->corrections ? *op->rate / op->corrections[0] : *op->rate,
      .unbias = op->corrections ? 1 / sqrtf(op->corrections[1]) : 1,
  };
  espalier_parallel(run, update_task, &job, op->parameters.pieces.count);
  espalier_parallel(run, update_band, &job, op->bands.count);
  FAMILY(espalier_pack)(run, &op->packing);
  account_for_layout(run, &op->parameters);
}

// The product of rows with a packed sparse matrix. A task turns a panel of rows so that each lies in a
// lane; every kept weight then multiplies whole vectors, wherever it lies. The sums are turned back on
// their way to the epilogue.
#include "packed.h"

enum {
  PANEL_VECTORS = WORD_DEPTH == 2 ? 2 : 3,  // of words, so that a panel about fits the first-level cache
  PANEL_ROWS = PANEL_VECTORS * WORD_DEPTH * LANES,
  PANEL_FLOATS = SPARSE_TILE * PANEL_ROWS,
  TASK_TILES = 4,  // of results, at most
};
_Static_assert((1 + TASK_TILES) * PANEL_FLOATS * 4 <= WORKSPACE_BYTES, "the panels must fit a workspace");

struct sparse_job {
  const struct product *product;
  bool bf16;
  int panels, task_tiles;
};

#ifdef PAIRED

// A line's two weights are one word, and the two columns that they meet are interleaved to match.
INLINE void multiply_step(vec sum[GROUP][PANEL_VECTORS * 2], const struct step *step, const float *panel,
                          int vectors) {
  const uint64_t places = places_of(step);
  UNROLL for (int line = 0; line < GROUP; line++) {
    const float *first = (const float *)((const char *)panel + panel_offset(places, line, 0, vectors));
    const float *second = (const float *)((const char *)panel + panel_offset(places, line, 1, vectors));
    const vec weights = splat_from(&step->words[0][line]);
    UNROLL for (int v = 0; v < vectors; v++) {
      vec a = load(first + v * LANES), b = load(second + v * LANES);
      __asm__("" : "+v"(a), "+v"(b));  // Loads set the pace, so none may be repeated.
      UNROLL for (int half = 0; half < 2; half++) {
        sum[line][2 * v + half] = multiply_words(weights, interleave(a, b, half), sum[line][2 * v + half]);
      }
    }
  }
}

#else

INLINE void multiply_step(vec sum[GROUP][PANEL_VECTORS], const struct step *step, const float *panel,
                          int vectors) {
  const uint64_t places = places_of(step);
  UNROLL for (int half = 0; half < 2; half++) {
    UNROLL for (int line = 0; line < GROUP; line++) {
      const float *x = panel_at(panel, places, line, half, vectors);
      const vec weight = splat_one_of(step->words[half], line);
      UNROLL for (int v = 0; v < vectors; v++) {
        sum[line][v] = fused(weight, load(x + v * LANES), sum[line][v]);
      }
    }
  }
}

#endif

// Sets sums, [line][rows], to a tile times a panel, or adds that to them.
INLINE void multiply_groups(const struct group *group, int lines, const float *panel, int vectors,
                            float *sums, bool add, struct ahead ahead[3]) {
  const int width = vectors * WORD_DEPTH;
  for (; lines > 0; lines -= GROUP, group = next_group(group)) {
    UNROLL for (int i = 0; i < 3; i++) {
      fetch_some(&ahead[i]);
    }
    if (add && group->length[GROUP - 1] == 0) {
      continue;
    }
    vec sum[GROUP][PANEL_VECTORS * WORD_DEPTH];
    UNROLL for (int line = 0; line < GROUP; line++) {
      UNROLL for (int v = 0; v < width; v++) {
        sum[line][v] = splat(0);
      }
    }
    for (const struct step *step = group->steps, *end = step + steps_in(group); step < end; step++) {
      __builtin_prefetch(step + 16);
      multiply_step(sum, step, panel, vectors);
    }
    UNROLL for (int line = 0; line < GROUP; line++) {
      float *to = sums + group->line[line] * width * LANES;
      UNROLL for (int v = 0; v < width; v++) {
        store(to + v * LANES, add ? sum[line][v] + load(to + v * LANES) : sum[line][v]);
      }
    }
  }
}

static void turn_out(const struct epilogue *epilogue, const float *sums, int width, int row, int rows,
                     int tile) {
  const int cols = tile_length(epilogue->out.cols, tile);
  for (int top = 0; top < rows; top += LANES) {
    _Alignas(vec) float turned[LANES][SPARSE_TILE + 16];
    for (int c = 0; c < cols; c += LANES) {
      vec x[LANES];
      UNROLL for (int i = 0; i < LANES; i++) {
        x[i] = load(sums + (c + i) * width * LANES + top);
      }
      transpose(x);
      UNROLL for (int i = 0; i < LANES; i++) {
        store(&turned[i][c], x[i]);
      }
    }
    finish(epilogue, turned[0], SPARSE_TILE + 16, row + top, tile * SPARSE_TILE, smaller(LANES, rows - top),
           cols);
  }
}

static void sparse_task(const void *argument, int task, struct worker *worker) {
  const struct sparse_job *job = argument;
  const struct product *p = job->product;
  const struct epilogue *e = &p->epilogue;
  const int row = task % job->panels * PANEL_ROWS, rows = smaller(PANEL_ROWS, p->rows - row);
  const int deep = tiles_along(p->depth), wide = tiles_along(p->cols);
  const int first = task / job->panels * job->task_tiles, end = smaller(first + job->task_tiles, wide);
  const int needed = divide_up(rows, LANES * WORD_DEPTH), vectors = needed <= 2 ? needed : PANEL_VECTORS;
  float *panel = worker->space;
  for (int k = 0; k < deep; k++) {
    const bool last = k == deep - 1;
    turn_in(panel, vectors, p->a, row, rows, k, job->bf16, NULL);
    for (int tile = first; tile < end; tile++) {
      const int lines = tile_length(p->cols, tile);
      struct ahead ahead[3] = {0};
      if (tile == end - 1) {  // After its last panel, a thread most likely goes on to the next rows.
        ahead[0] = last ? ahead_of(p->a, row + rows, smaller(PANEL_ROWS, p->rows - row - rows), 0, lines)
                        : ahead_of(p->a, row, rows, k + 1, lines);
      }
      if (last) {
        ahead[1] = ahead_of(e->out, row, rows, tile, lines);
        ahead[2] = ahead_of(e->gate.data ? e->gate : e->residual, row, rows, tile, lines);
      }
      const struct group *group = p->b_transposed ? first_group(p->packed, tile * deep + k, BY_ROWS)
                                                  : first_group(p->packed, k * wide + tile, BY_COLUMNS);
      float *sums = panel + (1 + tile - first) * PANEL_FLOATS;
      if (vectors == PANEL_VECTORS) {
        multiply_groups(group, lines, panel, PANEL_VECTORS, sums, k > 0, ahead);
      } else if (PANEL_VECTORS > 2 && vectors == 2) {
        multiply_groups(group, lines, panel, 2, sums, k > 0, ahead);
      } else {
        multiply_groups(group, lines, panel, 1, sums, k > 0, ahead);
      }
      if (last) {
        turn_out(e, sums, vectors * WORD_DEPTH, row, rows, tile);
      }
    }
  }
}

PRODUCT(sparse) {
  struct sparse_job job = {p, run->machine.bf16, divide_up(p->rows, PANEL_ROWS), TASK_TILES};
  const int wide = tiles_along(p->cols);
  while (job.task_tiles > 1 &&
         (int64_t)job.panels * divide_up(wide, job.task_tiles) < 2 * run->machine.threads) {
    job.task_tiles /= 2;
  }
  espalier_parallel(run, sparse_task, &job, job.panels * divide_up(wide, job.task_tiles));
}

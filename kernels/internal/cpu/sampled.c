// The weight gradient of a packed sparse matrix, only where a weight is kept: one dot product along
// the rows for each. A task takes a block of tiles through all the rows, a panel at a time, with its sums
// laid out as the tiles' steps are, and adds them to the gradient at the end.
//
// A matrix of few tiles has its rows cut into slices, whose sums meet in scratch.
#include "packed.h"

enum {
  DOT_ROWS = DOT_VECTORS * LANES * WORD_DEPTH,
  DOT_PANEL = SPARSE_TILE * DOT_VECTORS * LANES,
  DOT_PARTS = (DOT_PANEL * 4 + 32767) / 32768,  // of a panel, that each fit the first-level cache
  DOT_LINES = REGISTERS / 8,                    // of a group, whose slopes are in registers together
  BLOCK_TILES = 2,                              // each way, at most
};
_Static_assert(((1 + BLOCK_TILES) * DOT_PANEL + BLOCK_TILES * BLOCK_TILES * SPARSE_TILE * (SPARSE_TILE + 1)) *
                       4 <=
                   WORKSPACE_BYTES,
               "the panels and sums must fit a workspace");

struct sampled_job {
  const struct product *product;
  bool bf16;
  int down, across;              // tiles
  int block_down, block_across;  // tiles in a block
  int slices, slice_rows;
  int parts;            // of each line
  int64_t tile_floats;  // the sums of a tile's bias, and then of its steps
};

// Where each row of a tile starts in the gradient.
struct gradient_tile {
  float *rows[SPARSE_TILE];
  bool kept;
};

// Adds to sums the dot products for some steps of DOT_LINES lines of a group. With dw, it also fetches the
// gradient that they will be added to.
INLINE void sample_lines(const struct group *group, int first, int begin, int end, const float *dy,
                         const float *x, float *sums, const struct gradient_tile *dw) {
  vec slope[DOT_LINES][DOT_VECTORS];
  UNROLL for (int line = 0; line < DOT_LINES; line++) {
    UNROLL for (int v = 0; v < DOT_VECTORS; v++) {
      slope[line][v] = load(dy + (group->line[first + line] * DOT_VECTORS + v) * LANES);
    }
  }
  sums += begin * 2 * GROUP + 2 * first;
  for (const struct step *step = group->steps + begin; step < group->steps + end; step++, sums += 2 * GROUP) {
    const uint64_t places = places_of(step);
    const float *columns[2 * DOT_LINES];
    vec dots[2 * DOT_LINES];
    UNROLL for (int i = 0; i < 2 * DOT_LINES; i++) {
      columns[i] = panel_at(x, places, first + i / 2, i % 2, DOT_VECTORS);
      dots[i] = splat(0);
    }
    UNROLL for (int v = 0; v < DOT_VECTORS; v++) {
      UNROLL for (int i = 0; i < 2 * DOT_LINES; i++) {
        dots[i] = in_order(multiply_words_at(slope[i / 2][v], columns[i] + v * LANES, dots[i]));
      }
    }
    UNROLL for (int i = 0; i < 2 * DOT_LINES; i += 4) {
      *(quad *)(sums + i) += sum_four(dots + i);
    }
    if (dw) {
      UNROLL for (int line = first; line < first + DOT_LINES; line++) {
        const int64_t at = dw->kept ? 2 * (step - group->steps) : step->place[line][0];
        __builtin_prefetch(dw->rows[group->line[line]] + at, 0, 2);
      }
    }
  }
}

// Takes one of so many parts of each line. A line's places rise, so each part reads mostly its share of x.
static void sample_groups(const struct group *group, int lines, int part, int parts, const float *dy,
                          const float *x, float *sums, struct ahead ahead[2],
                          const struct gradient_tile *dw) {
  for (; lines > 0; lines -= GROUP, group = next_group(group)) {
    fetch_some(&ahead[0]);
    fetch_some(&ahead[1]);
    const int steps = steps_in(group);
    if (steps == 0) {
      continue;
    }
    UNROLL for (int first = 0; first < GROUP; first += DOT_LINES) {
      sample_lines(group, first, steps * part / parts, steps * (part + 1) / parts, dy, x, sums, dw);
    }
    sums += 2 * GROUP * steps;
  }
}

// How many floats of a tile's sums are in use.
static int64_t sums_in(const struct sampled_job *job, int tile) {
  const struct product *p = job->product;
  int64_t floats = SPARSE_TILE;
  const struct group *group = first_group(p->packed, tile, BY_ROWS);
  for (int lines = tile_length(p->rows, tile / job->across); lines > 0;
       lines -= GROUP, group = next_group(group)) {
    floats += 2 * GROUP * steps_in(group);
  }
  return floats;
}

static void find_gradient(struct gradient_tile *dw, const struct sampled_job *job, int tile) {
  const struct product *p = job->product;
  const int top = tile / job->across * SPARSE_TILE, col = tile % job->across * SPARSE_TILE;
  dw->kept = p->epilogue.starts.data;
  // The empty lines that fill the last group get the last row.
  for (int line = 0; line < round_up(tile_length(p->rows, tile / job->across), GROUP); line++) {
    const int row = smaller(top + line, p->rows - 1);
    dw->rows[line] = dw->kept ? kept_out(&p->epilogue, row, col) : row_of(p->epilogue.out, row) + col;
  }
}

static void add_tile(const struct sampled_job *job, int tile, const float *sums,
                     const struct gradient_tile *dw) {
  const struct product *p = job->product;
  const bool kept = dw->kept;
  int lines = tile_length(p->rows, tile / job->across);
  for (int line = 0; p->a_sums && tile % job->across == 0 && line < lines; line++) {
    p->a_sums[tile / job->across * SPARSE_TILE + line] += sums[line];
  }
  sums += SPARSE_TILE;
  for (const struct group *group = first_group(p->packed, tile, BY_ROWS); lines > 0;
       lines -= GROUP, group = next_group(group)) {
    for (int line = 0; line < GROUP; line++) {
      float *to = dw->rows[group->line[line]];
      for (unsigned i = 0; i < group->length[line]; i++) {
        to[kept ? i : group->steps[i / 2].place[line][i % 2]] += sums[(i / 2 * GROUP + line) * 2 + i % 2];
      }
    }
    sums += 2 * GROUP * steps_in(group);
  }
}

static float *slice_sums(const struct sampled_job *job, int slice, int tile) {
  return job->product->slices + (slice * job->down * job->across + tile) * job->tile_floats;
}

static void sampled_task(const void *argument, int task, struct worker *worker) {
  const struct sampled_job *job = argument;
  const struct product *p = job->product;
  const int blocks_across = divide_up(job->across, job->block_across);
  const int blocks = divide_up(job->down, job->block_down) * blocks_across, slice = task / blocks;
  const int top = task % blocks / blocks_across * job->block_down,
            down = smaller(job->block_down, job->down - top);
  const int left = task % blocks_across * job->block_across,
            across = smaller(job->block_across, job->across - left);
  const int begin = slice * job->slice_rows, end = smaller((int64_t)begin + job->slice_rows, p->depth);
  float *dy = worker->space, *x = dy + DOT_PANEL, *sums[BLOCK_TILES][BLOCK_TILES];
  for (int i = 0; i < down * across; i++) {
    const int tile = (top + i / across) * job->across + left + i % across;
    float *own = x + BLOCK_TILES * DOT_PANEL + i * job->tile_floats;
    sums[i / across][i % across] =
        memset(job->slices > 1 ? slice_sums(job, slice, tile) : own, 0, sums_in(job, tile) * sizeof(float));
  }

  for (int row = begin; row < end; row += DOT_ROWS) {
    const int rows = smaller(DOT_ROWS, end - row), next_rows = smaller(DOT_ROWS, end - row - rows);
    const bool adding = next_rows == 0 && job->slices == 1;
    for (int i = 0; i < down; i++) {
      turn_in(dy, DOT_VECTORS, p->a, row, rows, top + i, job->bf16,
              p->a_sums && left == 0 ? sums[i][0] : NULL);
      for (int j = 0; j < across; j++) {
        const int tile = (top + i) * job->across + left + j, lines = tile_length(p->rows, top + i);
        if (i == 0) {
          turn_in(x + j * DOT_PANEL, DOT_VECTORS, p->b, row, rows, left + j, job->bf16, NULL);
        }
        struct ahead ahead[2] = {0};
        if (j == across - 1) {
          ahead[0] = i < down - 1 ? ahead_of(p->a, row, rows, top + i + 1, lines * job->parts)
                                  : ahead_of(p->a, row + rows, next_rows, top, lines * job->parts);
        }
        if (i == down - 1) {
          ahead[1] = ahead_of(p->b, row + rows, next_rows, left + j, lines * job->parts);
        }
        struct gradient_tile dw;
        if (adding) {
          find_gradient(&dw, job, tile);
        }
        for (int part = 0; part < job->parts; part++) {
          sample_groups(first_group(p->packed, tile, BY_ROWS), lines, part, job->parts, dy, x + j * DOT_PANEL,
                        sums[i][j] + SPARSE_TILE, ahead, adding ? &dw : NULL);
        }
        if (adding) {
          add_tile(job, tile, sums[i][j], &dw);
        }
      }
    }
  }
}

static void add_sampled_slices(const void *argument, int tile, struct worker *worker) {
  (void)worker;
  const struct sampled_job *job = argument;
  const int floats = (int)sums_in(job, tile);
  const int lines = tile_length(job->product->rows, tile / job->across);
  struct gradient_tile dw;
  find_gradient(&dw, job, tile);
  const int width = dw.kept ? divide_up(floats, lines) : tile_length(job->product->cols, tile % job->across);
  for (int line = 0; line < lines; line++) {
    fetch_some(&(struct ahead){dw.rows[line], 0, 1, width, 1});
  }
  float *total = slice_sums(job, 0, tile);
  for (int slice = 1; slice < job->slices; slice++) {
    const float *part = slice_sums(job, slice, tile);
    for (int i = 0; i < floats; i += LANES) {
      store_part(total + i, load_part(total + i, floats - i) + load_part(part + i, floats - i), floats - i);
    }
  }
  add_tile(job, tile, total, &dw);
}

PRODUCT(sampled) {
  struct sampled_job job = {
      .product = p,
      .bf16 = run->machine.bf16,
      .down = tiles_along(p->rows),
      .across = tiles_along(p->cols),
      .block_down = BLOCK_TILES,
      .block_across = BLOCK_TILES,
      .slice_rows = round_up(divide_up(p->depth, sampled_slices(p->rows, p->cols, p->depth)), DOT_ROWS),
      .parts = p->packed->cost < 0.15f ? 1 : DOT_PARTS,
      .tile_floats = sampled_tile_floats(p->rows, p->cols),
  };
  job.slices = divide_up(p->depth, job.slice_rows);
  int tasks;
  for (;;) {  // Smaller blocks turn more panels, so they are only for threads that would be idle.
    tasks = job.slices * divide_up(job.down, job.block_down) * divide_up(job.across, job.block_across);
    if (tasks % run->machine.threads == 0 || tasks >= 4 * run->machine.threads || job.block_across == 1) {
      break;
    }
    *(job.block_down > 1 ? &job.block_down : &job.block_across) = 1;
  }
  espalier_parallel(run, sampled_task, &job, tasks);
  if (job.slices > 1) {
    espalier_parallel(run, add_sampled_slices, &job, job.down * job.across);
  }
}

// Packs the matrices that are sparse enough. One pass over the masks sizes every tile, and so decides
// which forms a matrix gets; a second fills them in. Each piece is one tile.
#include "packed.h"

struct pack_job {
  const struct packing *op;
  bool bf16;
};

struct tile {
  struct weights w;
  int row, col, lines[FORMS];
  int32_t lengths[FORMS][SPARSE_TILE];
};

static void measure_tile(struct tile *t, const struct packing *op, int task) {
  const struct piece *piece = &op->tiles.items[task];
  t->w = op->weights[piece->part];
  const int across = tiles_along(t->w.mask.cols);
  t->row = piece->first / across * SPARSE_TILE;
  t->col = piece->first % across * SPARSE_TILE;
  t->lines[BY_ROWS] = tile_length(t->w.mask.rows, piece->first / across);
  t->lines[BY_COLUMNS] = tile_length(t->w.mask.cols, piece->first % across);
  memset(t->lengths, 0, sizeof t->lengths);
  for (int c = 0; c < t->lines[BY_COLUMNS]; c += 32) {
    uvec counts[32 / LANES] = {0};
    for (int r = 0; r < t->lines[BY_ROWS]; r++) {
      const uint32_t bits = bits_of(t->w.mask, t->row + r)[(t->col + c) / 32];
      t->lengths[BY_ROWS][r] += __builtin_popcount(bits);
      UNROLL for (int v = 0; v < 32 / LANES; v++) {
        counts[v] += (uvec)keep(from_bits(bits >> v * LANES), (vec)splat_word(1));
      }
    }
    memcpy(&t->lengths[BY_COLUMNS][c], counts, sizeof counts);
  }
}

// Sorts a form's lines, with empty ones to fill the last group, by length. It returns the form's size.
static int64_t sort_lines(const struct tile *t, enum form form, uint8_t order[SPARSE_TILE]) {
  const int lines = round_up(t->lines[form], GROUP);
  const int32_t *lengths = t->lengths[form];
  int next[SPARSE_TILE + 2] = {0};
  for (int line = 0; line < lines; line++) {
    next[lengths[line] + 1]++;
  }
  for (int length = 1; length <= SPARSE_TILE; length++) {
    next[length] += next[length - 1];
  }
  for (int line = 0; line < lines; line++) {
    order[next[lengths[line]]++] = (uint8_t)line;
  }
  int64_t bytes = 0;
  for (int last = GROUP - 1; last < lines; last += GROUP) {
    bytes += sizeof(struct group) + (lengths[order[last]] + 1) / 2 * sizeof(struct step);
  }
  return bytes;
}

// Leaves the tile's sizes where its offsets will be.
static void size_task(const void *argument, int task, struct worker *worker) {
  (void)worker;
  const struct pack_job *job = argument;
  struct tile t;
  measure_tile(&t, job->op, task);
  for (enum form form = BY_ROWS; form < FORMS; form++) {
    uint8_t order[SPARSE_TILE];
    t.w.packed->offsets[job->op->tiles.items[task].first][form] = sort_lines(&t, form, order);
  }
}

static void choose_forms(const struct machine *machine, struct weights w) {
  const int rows = w.mask.rows, cols = w.mask.cols, tiles = tiles_along(rows) * tiles_along(cols);
  struct packed *packed = w.packed;
  int64_t end = sizeof *packed + tiles * sizeof *packed->offsets;
  packed->forms = 0;
  for (enum form form = BY_ROWS; form < FORMS; form++) {
    const int64_t start = end;
    for (int tile = 0; tile < tiles; tile++) {
      int64_t bytes = packed->offsets[tile][form];
      packed->offsets[tile][form] = end;
      end += bytes;
    }
    if (form == BY_ROWS) {
      const float turning = 6;  // an input or a result costs as much as this many kept weights
      packed->cost = (float)(end - start) * 2 * GROUP / sizeof(struct step) / rows / cols + turning / rows +
                     turning / cols;
    }
    packed->forms += end <= w.packed_bytes && packed->cost <= crossover(machine, INT32_MAX);
  }
}

// Sets a line's two weights in a step. They are rounded already.
INLINE void set_weights(struct step *step, int slot, const float weights[2]) {
  if (WORD_DEPTH == 1) {
    step->words[0][slot] = weights[0];
    step->words[2 / WORD_DEPTH - 1][slot] = weights[1];
  } else {
    uint32_t bits[2];
    memcpy(bits, weights, sizeof bits);
    memcpy(&step->words[0][slot], &(uint32_t){bits[0] >> 16 | bits[1]}, sizeof(float));
  }
}

// Reads a form's weights from a whole tile, in which lines and places lie so many floats apart.
INLINE void copy_weights(struct group *group, int lines, const float *whole, int line_stride,
                         int place_stride) {
  for (; lines > 0; lines -= GROUP, group = next_group(group)) {
    for (int slot = 0; slot < GROUP; slot++) {
      const float *line = whole + group->line[slot] * line_stride;
      struct step *step = group->steps;
      int left = group->length[slot];
      for (; left >= 2; left -= 2, step++) {
        const uint8_t *place = step->place[slot];
        __builtin_prefetch(step + 64, 1);
        set_weights(step, slot, (float[]){line[place[0] * place_stride], line[place[1] * place_stride]});
      }
      if (left > 0) {
        set_weights(step, slot, (float[]){line[step->place[slot][0] * place_stride], 0});
      }
    }
  }
}

void BY_PAIRING(espalier_refresh_tile)(const struct weights *w, int tile, bool bf16, struct worker *worker) {
  enum { STRIDE = SPARSE_TILE + 16 };  // so that a column spreads over the cache
  const int across = tiles_along(w->mask.cols);
  const int rows = tile_length(w->mask.rows, tile / across), cols = tile_length(w->mask.cols, tile % across);
  float *whole = worker->space;
  for (int r = 0; r < rows; r++) {
    float *row = whole + r * STRIDE;
    expand_row(w, tile / across * SPARSE_TILE + r, tile % across * SPARSE_TILE, cols, row, LANES);
    for (int c = 0; bf16 && c < cols; c += LANES) {
      store(row + c, round_bf16(load(row + c)));
    }
  }
  copy_weights(first_group(w->packed, tile, BY_ROWS), rows, whole, STRIDE, 1);
  if (w->packed->forms == FORMS) {
    copy_weights(first_group(w->packed, tile, BY_COLUMNS), cols, whole, 1, STRIDE);
  }
}

// A line of a tile, and how many places it has so far.
struct cursor {
  struct step *steps;
  unsigned slot, count;
};

INLINE void append(struct cursor *line, int place) {
  const unsigned i = line->count++;
  line->steps[i / 2].place[line->slot][i % 2] = (uint8_t)place;
}

static void fill_task(const void *argument, int task, struct worker *worker) {
  const struct pack_job *job = argument;
  const struct piece *piece = &job->op->tiles.items[task];
  const struct packed *packed = job->op->weights[piece->part].packed;
  const int forms = packed->forms;
  if (forms == 0) {
    return;
  }
  struct tile t;
  measure_tile(&t, job->op, task);
  struct cursor cursors[FORMS][SPARSE_TILE];
  for (int form = 0; form < forms; form++) {
    uint8_t order[SPARSE_TILE];
    struct group *group = first_group(packed, piece->first, form);
    memset(group, 0, sort_lines(&t, form, order));
    for (int first = 0; first < t.lines[form]; first += GROUP, group = next_group(group)) {
      for (int slot = 0; slot < GROUP; slot++) {
        const int line = group->line[slot] = order[first + slot];
        group->length[slot] = (uint16_t)t.lengths[form][line];
        cursors[form][line] = (struct cursor){group->steps, slot, 0};
      }
    }
  }
  for (int r = 0; r < t.lines[BY_ROWS]; r++) {
    const uint32_t *mask = bits_of(t.w.mask, t.row + r) + t.col / 32;
    struct cursor along = cursors[BY_ROWS][r];
    for (int left = 0; left < t.lines[BY_COLUMNS]; left += 32) {
      for (uint32_t bits = mask[left / 32]; bits; bits &= bits - 1) {
        const int c = left + __builtin_ctz(bits);
        append(&along, c);
        if (forms == FORMS) {
          append(&cursors[BY_COLUMNS][c], r);
        }
      }
    }
  }
  BY_PAIRING(espalier_refresh_tile)(&t.w, piece->first, job->bf16, worker);
}

void BY_PAIRING(espalier_pack_forms)(const struct run *run, const struct packing *op) {
  const struct pack_job job = {op, run->machine.bf16};
  espalier_parallel(run, size_task, &job, op->tiles.count);
  for (int i = 0; i < op->count; i++) {
    choose_forms(&run->machine, op->weights[i]);
  }
  espalier_parallel(run, fill_task, &job, op->tiles.count);
}

#ifndef PAIRED
KERNEL(pack) {
  static pack_function *const pack[] = PAIRINGS(espalier_pack_forms);
  pack[run->machine.pairing](run, arguments);
}
#endif

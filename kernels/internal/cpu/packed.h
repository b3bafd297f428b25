// The packed form of a sparse matrix, and the panels that the sparse kernels multiply it by.
//
// The matrix is cut into tiles, and each is stored by rows and, if there is room, by columns too; a
// line is a row or a column. A tile's lines are sorted by their number of kept weights and taken in
// groups, so that a group's lines are about equally long and the loop over them is easy to predict.
// A group is followed by steps, each with the next two weights of every line; shorter lines end in zeros.
#ifndef ESPALIER_PACKED_H
#define ESPALIER_PACKED_H

#include "word.h"

_Static_assert((int)SPARSE_TILE == (int)SEGMENT, "the starts of kept storage are those of its tiles");

enum { GROUP = 4 };
enum form { BY_ROWS, BY_COLUMNS, FORMS };

// Where words are pairs of bf16, a line's two weights share one.
struct step {
  uint8_t place[GROUP][2];  // along the line, within the tile
  float words[2 / WORD_DEPTH][GROUP];
};

struct group {
  uint8_t line[GROUP];
  uint16_t length[GROUP];  // rising
  struct step steps[];
};

INLINE int tiles_along(int length) {
  return divide_up(length, SPARSE_TILE);
}

INLINE int tile_length(int length, int tile) {
  return smaller(SPARSE_TILE, length - tile * SPARSE_TILE);
}

INLINE struct group *first_group(const struct packed *packed, int tile, enum form form) {
  return (struct group *)((char *)packed + packed->offsets[tile][form]);
}

INLINE int steps_in(const struct group *group) {
  return (group->length[GROUP - 1] + 1) / 2;
}

INLINE struct group *next_group(const struct group *group) {
  return (struct group *)(group->steps + steps_in(group));
}

// Writes every sparse form that a matrix has room and use for.
typedef void pack_function(const struct run *run, const struct packing *op);
DECLARE_PAIRINGS(pack_function, espalier_pack_forms);

// Copies a tile's weights into the forms that the matrix has. Their places follow from the mask, and so stay.
typedef void refresh_function(const struct weights *w, int tile, bool bf16, struct worker *worker);
DECLARE_PAIRINGS(refresh_function, espalier_refresh_tile);

// The greatest costs at which the sparse kernels beat the dense ones. The figures are measured ones, less
// a margin for packing; those of NEON, and of bf16 before Zen 5, are estimates.
struct crossovers {
  float few_rows, some_rows, many_rows;  // up to 8, up to 63, and more
  float weight_gradient;                 // of very many rows
};

INLINE struct crossovers crossovers_of(const struct machine *machine) {
#if defined(USE_AVX512) || defined(USE_NEON)
  return machine->fast_loads ? (struct crossovers){0.27f, 0.33f, 0.55f, 0.55f}
                             : (struct crossovers){0.27f, 0.33f, 0.42f, 0.36f};
#else
  return machine->fast_loads ? (struct crossovers){0.3f, 0.42f, 0.57f, 0.57f}
                             : (struct crossovers){0.3f, 0.42f, 0.42f, 0.42f};
#endif
}

INLINE float crossover(const struct machine *machine, int rows) {
  const struct crossovers c = crossovers_of(machine);
  return rows <= 8 ? c.few_rows : rows <= 63 ? c.some_rows : c.many_rows;
}

// The weight gradient takes rows in whole panels of this many vectors of words.
enum { DOT_VECTORS = 4 };

INLINE float sampled_crossover(const struct machine *machine, int rows) {
  const int panel = DOT_VECTORS * LANES * (machine->pairing == PAIRING_NONE ? 1 : 2);
  const float dense_adding = 4, sparse_adding = 56;  // what adding to the gradient costs each, in rows
  return crossovers_of(machine).weight_gradient * (rows + dense_adding) /
         (round_up(rows, panel) + sparse_adding);
}

// One tile's columns of some rows of m, to be fetched over the groups of so many lines.
INLINE struct ahead ahead_of(struct matrix m, int row, int rows, int tile, int lines) {
  return ahead_in(m, row, rows, tile * SPARSE_TILE, tile_length(m.cols, tile), divide_up(lines, GROUP));
}

// Turns one tile's columns of some rows of m into a panel, [column][vectors], with a row in each lane, or a
// pair of rows in the order that interleave undoes. Missing rows are zeros. With sums, it adds up the
// columns.
static inline void turn_in(float *panel, int vectors, struct matrix m, int row, int rows, int tile, bool bf16,
                           float *sums) {
  const int cols = tile_length(m.cols, tile);
  for (int v = 0; v < vectors; v++) {
    const float *from = row_of(m, row + v * LANES * WORD_DEPTH) + tile * SPARSE_TILE;
    const int left = rows - v * LANES * WORD_DEPTH;
    for (int c = 0; c < cols; c += LANES) {
      vec x[LANES], sum = splat(0);
      if (left >= LANES * WORD_DEPTH && cols - c >= LANES && (WORD_DEPTH == 2 || !bf16)) {
        const float *at = from + c;
        UNROLL for (int i = 0; i < LANES; i++, at += WORD_DEPTH * m.stride) {
          vec pair[2] = {load(at), WORD_DEPTH == 2 ? load(at + m.stride) : splat(0)};
          x[lane_for(i)] = words_across(pair, false);
          sum += WORD_DEPTH == 2 ? pair[0] + pair[1] : pair[0];
        }
      } else {
        _Alignas(vec) float square[LANES][LANES];
        for (int i = 0; i < LANES; i++) {
          vec pair[WORD_DEPTH];
          UNROLL for (int half = 0, r = i * WORD_DEPTH; half < WORD_DEPTH; half++, r++) {
            pair[half] = r < left ? load_part(from + r * m.stride + c, cols - c) : splat(0);
            sum += pair[half];
          }
          store(square[lane_for(i)], words_across(pair, bf16));
        }
        UNROLL for (int i = 0; i < LANES; i++) {
          x[i] = load(square[i]);
        }
      }
      if (sums) {
        store(sums + c, load(sums + c) + sum);
      }
      transpose(x);
      UNROLL for (int i = 0; i < LANES; i++) {
        store(panel + ((c + i) * vectors + v) * LANES, x[i]);
      }
    }
  }
}

INLINE uint64_t places_of(const struct step *step) {
  uint64_t places;
  memcpy(&places, step->place, sizeof places);
  return places;
}

// How far into a panel the vectors at one of a step's places lie, in bytes. For a power of two, that is a
// rotation and a mask.
INLINE size_t panel_offset(uint64_t places, int line, int half, int vectors) {
  const int bytes = vectors * sizeof(vec), shift = __builtin_ctz(bytes),
            by = (8 * (2 * line + half) - shift) & 63;
  size_t offset = (places >> by | places << (-by & 63)) & 0xFF << shift;
  __asm__("" : "+r"(offset));
  return offset * (bytes >> shift);
}

// Keeping the address in a register of its own lets each load stay fused with its multiplication.
INLINE const float *panel_at(const float *panel, uint64_t places, int line, int half, int vectors) {
  const float *at = (const float *)((const char *)panel + panel_offset(places, line, half, vectors));
  __asm__("" : "+r"(at));
  return at;
}

#endif

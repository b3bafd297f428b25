// A matrix product C = A·B as the kernels see it, and what happens to its sums on their way to C.
#ifndef ESPALIER_PRODUCT_H
#define ESPALIER_PRODUCT_H

#include "weights.h"

// The steps are taken in the order of the fields.
struct epilogue {
  struct matrix gate;  // sums count only where this is positive
  bool accumulate;     // add them to out,
  struct matrix mask;  // where this is set
  const float *bias;
  bool relu;
  struct dropout dropout;
  struct matrix residual;
  struct matrix out;
  struct matrix starts;  // only if out is in kept storage; sums are then just added where the mask is set
};

struct product {
  int rows, cols, depth;
  struct matrix a, b, b_mask;
  const struct weights *stored;     // B, in place of those, if it is not plain
  const struct packed *packed;      // optional: the form of B, or for a weight gradient of C
  bool a_transposed, b_transposed;  // as they lie in memory
  float *a_sums;                    // optional, if a is transposed: its sums over the depth are added here
  float *slices;                    // optional: room for C and a_sums, for each slice of the depth
  struct epilogue epilogue;
};

typedef void product_function(const struct run *run, const struct product *p);

// Computes forward products of one input, up to MOST_JOINED of them.
typedef void products_function(const struct run *run, const struct product *products, int count);
products_function FAMILY(espalier_thin);

// Some functions are compiled for the two ways to multiply pairs of bf16 as well. BY_PAIRING names this
// file's version of one, and PAIRINGS is an array of them all, for each enum pairing.
#define DECLARE_PAIRINGS(type, name) type FAMILY(name), name##_native, name##_emulated
#ifdef PAIRED
#define BY_PAIRING(name) PAIRED(name)
#else
#define BY_PAIRING(name) FAMILY(name)
#endif
#ifdef USE_AVX512
#define PAIRINGS(name) {FAMILY(name), name##_native, name##_emulated}
#else
#define PAIRINGS(name) {FAMILY(name), FAMILY(name), FAMILY(name)}
#endif

DECLARE_PAIRINGS(product_function, espalier_dense);
DECLARE_PAIRINGS(product_function, espalier_sparse);
DECLARE_PAIRINGS(product_function, espalier_sampled);
#define PRODUCT(name) void BY_PAIRING(espalier_##name)(const struct run *run, const struct product *p)

// The most rows of A for which espalier_thin beats packing B, and the most depth that it has room for.
enum { THIN_ROWS = 32, THIN_DEPTH = 8192 };

enum { TILE_VECTORS = REGISTERS / 8, TILE_COLS = TILE_VECTORS * LANES };

// Finishes the first n of `vectors` vectors of sums, for C's row from col on.
INLINE void finish_vectors(const struct epilogue *e, vec *x, int row, int col, int vectors, int n) {
#define EACH UNROLL for (int i = 0, at = 0; i < vectors; i++, at += LANES)
  float *out = row_of(e->out, row) + col;
  if (e->gate.data) {
    EACH {
      x[i] = keep(greater(load_part(row_of(e->gate, row) + col + at, n - at), splat(0)), x[i]);
    }
  }
  if (e->accumulate) {
    const uint32_t *mask = bits_of(e->mask, row);
    EACH {
      vec before = load_part(out + at, n - at);
      x[i] = mask ? change(from_bits(mask_bits(mask, col + at)), before + x[i], before) : before + x[i];
    }
  }
  if (e->bias) {
    EACH {
      x[i] += load_part(e->bias + col + at, n - at);
    }
  }
  if (e->relu) {
    EACH {
      x[i] = maximum(splat(0), x[i]);
    }
  }
  if (e->dropout.keys) {
    uint32_t key = dropout_key(&e->dropout, row);
    EACH {
      x[i] = drop(&e->dropout, key, col + at, x[i]);
    }
  }
  if (e->residual.data) {
    EACH {
      x[i] += load_part(row_of(e->residual, row) + col + at, n - at);
    }
  }
  EACH {
    store_part(out + at, x[i], n - at);
  }
#undef EACH
}

// finish_vectors, for sums that lie in memory.
INLINE void finish_row(const struct epilogue *e, const float *sums, int row, int col, int vectors, int n) {
  vec x[TILE_VECTORS];
  UNROLL for (int i = 0; i < vectors; i++) {
    x[i] = load(sums + i * LANES);
  }
  finish_vectors(e, x, row, col, vectors, n);
}

// The place in a kept C of a row's first kept element from col on.
INLINE float *kept_out(const struct epilogue *e, int row, int col) {
  return (float *)e->out.data + place_of(e->starts, e->mask, row, col);
}

// finish, for a C in kept storage.
static inline void finish_kept(const struct epilogue *e, const float *sums, int stride, int row, int col,
                               int rows, int cols) {
  for (int r = 0; r < rows; r++, sums += stride) {
    float *out = kept_out(e, row + r, col);
    for (int c = 0; c < cols; c += TILE_COLS) {
      float kept[TILE_COLS + LANES];
      const int count = compress_row(kept, sums + c, bits_of(e->mask, row + r), col + c,
                                     col + smaller(c + TILE_COLS, cols));
      for (int i = 0; i < count; i += LANES) {
        store_part(out + i, load_part(out + i, count - i) + load(kept + i), count - i);
      }
      out += count;
    }
  }
}

// Finishes a block of sums, whose rows are whole vectors. col is a multiple of LANES.
static inline void finish(const struct epilogue *epilogue, const float *sums, int stride, int row, int col,
                          int rows, int cols) {
  if (epilogue->starts.data) {
    finish_kept(epilogue, sums, stride, row, col, rows, cols);
    return;
  }
  const struct epilogue e = *epilogue;  // a copy, which the stores cannot alias
  for (int r = 0; r < rows; r++, sums += stride) {
    int c = 0;
    for (; c + TILE_COLS <= cols; c += TILE_COLS) {
      finish_row(&e, sums + c, row + r, col + c, TILE_VECTORS, TILE_COLS);
    }
    for (; c < cols; c += LANES) {
      finish_row(&e, sums + c, row + r, col + c, 1, cols - c);
    }
  }
}

// The epilogue for one of several passes over the depth, with C holding the sums so far.
static inline struct epilogue pass_epilogue(struct epilogue e, bool first, bool last) {
  e.accumulate |= !first;
  const struct epilogue adding = {
      .gate = e.gate, .accumulate = e.accumulate, .mask = e.mask, .out = e.out, .starts = e.starts};
  return last ? e : adding;
}

// Part of a matrix that a kernel will want soon. It is fetched a few rows at a time, in the midst of
// the arithmetic, since only a dozen or so lines can be on their way at once.
struct ahead {
  const float *data;
  int64_t stride;
  int rows, cols, each;
};

INLINE struct ahead ahead_in(struct matrix m, int row, int rows, int col, int cols, int turns) {
  if (!m.data || rows <= 0 || cols <= 0) {
    return (struct ahead){0};
  }
  return (struct ahead){row_of(m, row) + col, m.stride, rows, cols, (rows + turns - 1) / turns};
}

INLINE void fetch_some(struct ahead *ahead) {
  for (int i = 0; i < ahead->each && ahead->rows > 0; i++, ahead->rows--, ahead->data += ahead->stride) {
    for (int c = 0; c < ahead->cols; c += 16) {
      __builtin_prefetch(ahead->data + c, 0, 2);
    }
  }
}

// Numbers the tasks of several products, each of which takes so many columns of one.
struct column_tasks {
  const struct product *products;
  int cols, ends[MOST_JOINED], count;
};

static inline struct column_tasks column_tasks(const struct product *products, int count, int cols) {
  struct column_tasks tasks = {.products = products, .cols = cols};
  for (int i = 0; i < count; i++) {
    tasks.ends[i] = tasks.count += divide_up(products[i].cols, cols);
  }
  return tasks;
}

// Returns a task's product, and its first column there.
INLINE const struct product *product_of(const struct column_tasks *tasks, int task, int *col) {
  int i = 0;
  while (task >= tasks->ends[i]) {
    i++;
  }
  *col = (task - (i > 0 ? tasks->ends[i - 1] : 0)) * tasks->cols;
  return &tasks->products[i];
}

INLINE vec operand(vec x, bool bf16) {
  return bf16 ? round_bf16(x) : x;
}

#endif

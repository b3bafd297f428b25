// The arguments of each kernel, which Go fills in. Package kernels says what they mean.
#ifndef ESPALIER_OPS_H
#define ESPALIER_OPS_H

#include "runtime.h"

struct argmax {
  struct live live;
  struct matrix x;
  int32_t *index;
};
extern const struct kernel espalier_argmax;

struct spans {
  const int32_t *start, *length;
};

struct checksum {
  const struct matrix *words;  // each column is a word
  struct pieces pieces;
  uint64_t *sum;
};
extern const struct kernel espalier_checksum;

// Serves copy and scatter.
struct copy {
  struct live live;
  struct matrix x, out;
  const int32_t *index;  // optional
  int64_t row_bytes;
  bool narrows;  // float32 to bf16
};
extern const struct kernel espalier_copy;

struct crossentropy {
  struct live live;
  struct matrix logits, losses;
  const int32_t *labels;
  const float *scale;
  float smoothing;
};
extern const struct kernel espalier_crossentropy;

struct fill {
  uint32_t *out;
  int64_t words;
  uint32_t word;
};
extern const struct kernel espalier_fill;

// The start of a packed matrix; packed.h describes the rest.
struct packed {
  int32_t forms;         // how many are stored; with none, the dense kernels read the values
  float cost;            // the density, with an allowance for turning inputs and results into panels
  int64_t offsets[][2];  // of each tile in each form, from the start of this struct
};

enum element { ELEMENT_FLOAT32, ELEMENT_BFLOAT16, ELEMENT_FLOAT16, ELEMENT_INT8 };
enum { SEGMENT = 256 };

// The layout of int8, as in package internal/quantize.
enum {
  BAND = 16,
  BYTE_TILE_COLS = 4,
  BYTE_TILE = BAND * BYTE_TILE_COLS,
  SCALE_GROUP = 64,
  MOST_BYTE_COLS = 1 << 15
};

// The values have the matrix's rows and columns in any storage. weights.h reads them.
struct weights {
  struct matrix values, mask, starts;
  struct matrix scales;  // of int8
  int64_t room;          // for kept values
  enum element element;
  struct packed *packed;  // NULL if the matrix is always dense
  int64_t packed_bytes;
};

struct convert {
  struct weights from, to;
};
extern const struct kernel espalier_convert;

struct gather {
  struct live live;
  struct weights table;    // for the gradient, DTable
  struct matrix add, out;  // for the gradient, DOut
  const int32_t *index, *order;
  float scale;
  struct dropout dropout;
};
extern const struct kernel espalier_gather, espalier_gather_grad;

// Sparse matrices are packed in square tiles of this side.
enum { SPARSE_TILE = 256 };

// Each piece is a tile, whose number is its first.
struct packing {
  const struct weights *weights;
  int32_t count;
  struct pieces tiles;
};
extern const struct kernel espalier_pack;

// Products that follow each other and have one input run as one job, with one wait for its threads.
enum { MOST_JOINED = 3 };

struct matmul {
  const struct matmul *next;  // the next of those
  struct live live;
  struct matrix x, residual, y;
  struct weights w;
  const float *bias;
  bool relu;
  struct dropout dropout;
};

struct matmul_input_grad {
  struct live live;
  struct matrix dy, gate, dx;
  struct weights w;
  bool accumulate;
};

// A small gradient is summed over slices of this many rows, in scratch, so that threads can share it.
enum { SLICE_ROWS = 256 };

// A sparse gradient of few tiles is sliced too, and each slice has this many floats for a tile.
static inline int sampled_slices(int out, int in, int rows) {
  int64_t tiles = (int64_t)divide_up(out, SPARSE_TILE) * divide_up(in, SPARSE_TILE);
  return tiles >= 16 ? 1 : smaller(tiles > 4 ? 2 : tiles > 2 ? 4 : 8, divide_up(rows, SLICE_ROWS));
}

static inline int sampled_tile_floats(int out, int in) {
  return SPARSE_TILE + round_up(smaller(out, SPARSE_TILE), 16) * round_up(smaller(in, SPARSE_TILE), 2);
}

struct matmul_weight_grad {
  struct live live;
  struct matrix dy, x;
  struct weights dw;  // with the packed form of the weights
  float *d_bias;
  bool sliced;
};
extern const struct kernel espalier_matmul, espalier_matmul_input_grad, espalier_matmul_weight_grad;

struct parameter {
  struct weights w;
  struct matrix grad, mean, variance;
  bool decay;
};

struct parameters {
  const struct parameter *items;
  int32_t count;
  struct pieces pieces;
};
extern const struct kernel espalier_apply_mask;

struct index_mask {
  struct matrix mask, starts;
};
extern const struct kernel espalier_index_mask;

struct count_mask {
  struct parameters parameters;
  int64_t *kept;
};
extern const struct kernel espalier_count_mask;

struct gradnorm {
  struct parameters parameters;
  float *norm;
};
extern const struct kernel espalier_gradnorm;

// Serves AdamW, which has corrections, and SGD, whose momentum is beta1.
struct update {
  struct parameters parameters;
  struct pieces bands;     // rows of tiles, of the matrices in kept storage
  struct packing packing;  // of the others
  const float *norm, *rate, *corrections;
  float clip, weight_decay, beta1, beta2, epsilon;
};
extern const struct kernel espalier_update;

enum score { SCORE_MAGNITUDE, SCORE_SIGNED, SCORE_PRODUCT, SCORE_RANDOM };

struct scored {
  enum score score;
  const uint32_t *seed;
  uint32_t key;
  struct matrix mask, values, other, layout, starts;
};

// Serves leaders, and transposable, which has no n and m.
struct leaders {
  struct scored scored;
  int32_t n, m;
  struct matrix out;
};
extern const struct kernel espalier_leaders, espalier_transposable;

// Serves pool and spread.
struct blocks {
  struct scored scored;
  int32_t rows, cols;
  bool squares;
  struct matrix sums, alive;
};
extern const struct kernel espalier_pool, espalier_spread;

struct select_part {
  struct scored scored;
  struct matrix protect;
};

struct select {
  const struct select_part *parts;
  const struct pieces *groups;
  int32_t group_count;
  const int64_t *counts;
  const float *scales;
  bool grow;
};
extern const struct kernel espalier_select;

struct sum {
  struct live live;
  struct matrix x;
  float *out;
};
extern const struct kernel espalier_sum;

#endif

// Attention, one head of one sequence at a time, in blocks of queries and keys. Scores are held as
// [key][query], with a query in each lane, so that the softmax needs no sums across lanes. All the
// arithmetic is float32, at either precision.
#include "product.h"

enum { QUERY_BLOCK = 2 * LANES, KEY_BLOCK = 64, WIDTH_BLOCK = 128, SMALL_ROWS = REGISTERS == 32 ? 8 : 4 };

// Rows of floats, and a matrix that is read an element at a time, in either direction.
struct rows {
  float *data;
  int64_t stride;
};

struct elements {
  const float *data;
  int64_t down, across;
};

// The next task's part of each matrix. Heads are so little work that memory would set their pace.
struct coming {
  struct ahead parts[8];
  int count;
};

INLINE void small_tile(struct rows c, struct elements a, struct rows b, int height, int rows, int vectors,
                       int cols, int depth, bool add) {
  vec sums[SMALL_ROWS][2];
  const float *from[SMALL_ROWS];
  UNROLL for (int r = 0; r < height; r++) {
    int held = r < rows ? r : 0;
    from[r] = a.data + held * a.down;
    UNROLL for (int v = 0; v < vectors; v++) {
      sums[r][v] = add ? load_part(c.data + held * c.stride + v * LANES, cols - v * LANES) : splat(0);
    }
  }
  for (int k = 0; k < depth; k++) {
    vec x[2];
    UNROLL for (int v = 0; v < vectors; v++) {
      x[v] = load_part(b.data + k * b.stride + v * LANES, cols - v * LANES);
    }
    UNROLL for (int r = 0; r < height; r++) {
      vec factor = splat(from[r][k * a.across]);
      UNROLL for (int v = 0; v < vectors; v++) {
        sums[r][v] = fused(factor, x[v], sums[r][v]);
      }
    }
  }
  UNROLL for (int r = 0; r < height; r++) {
    UNROLL for (int v = 0; v < vectors; v++) {
      store_part(c.data + r * c.stride + v * LANES, sums[r][v], r < rows ? cols - v * LANES : 0);
    }
  }
}

// C = A·B, or C += A·B, for matrices that fit the first-level cache.
static void small_product(struct coming *coming, struct rows c, struct elements a, struct rows b, int rows,
                          int cols, int depth, bool add) {
  for (int col = 0; col < cols;) {
    bool wide = cols - col >= 2 * LANES;
    for (int row = 0; row < rows;) {
      struct rows to = {c.data + row * c.stride + col, c.stride}, by = {b.data + col, b.stride};
      struct elements from = {a.data + row * a.down, a.down, a.across};
      int left = rows - row;
      for (int i = 0; i < coming->count; i++) {
        fetch_some(&coming->parts[i]);
      }
      if (!wide) {
        small_tile(to, from, by, SMALL_ROWS, left, 1, cols - col, depth, add);
        row += SMALL_ROWS;
      } else if (SMALL_ROWS > 4 && left >= SMALL_ROWS) {
        small_tile(to, from, by, SMALL_ROWS, SMALL_ROWS, 2, 2 * LANES, depth, add);
        row += SMALL_ROWS;
      } else {
        small_tile(to, from, by, 4, left, 2, 2 * LANES, depth, add);
        row += 4;
      }
    }
    col += wide ? 2 * LANES : LANES;
  }
}

// A block of one head: where its queries and keys lie, and which keys each query sees.
struct block {
  int col, width;
  int query, queries, key, keys;  // first rows and counts
  int horizon;                    // query i of the block sees its keys up to horizon + i
  float scale;
  struct coming *coming;
};

INLINE struct rows rows_at(struct matrix m, int row, const struct block *b) {
  return (struct rows){row_of(m, row) + b->col, m.stride};
}

// scores[key][query] = factor · keys[key]·queries[query].
static void score_block(float *scores, struct rows keys, struct rows queries, const struct block *b,
                        float factor) {
  _Alignas(vec) float turned[WIDTH_BLOCK][QUERY_BLOCK];
  for (int col = 0; col < b->width; col += WIDTH_BLOCK) {
    int cols = smaller(WIDTH_BLOCK, b->width - col);
    for (int q = 0; q < b->queries; q += LANES) {
      for (int c = 0; c < cols; c += LANES) {
        vec x[LANES];
        UNROLL for (int i = 0; i < LANES; i++) {
          x[i] =
              load_part(queries.data + smaller(q + i, b->queries - 1) * queries.stride + col + c, cols - c);
        }
        transpose(x);
        UNROLL for (int i = 0; i < LANES; i++) {
          store(&turned[c + i][q], x[i] * factor);
        }
      }
    }
    small_product(b->coming, (struct rows){scores, QUERY_BLOCK},
                  (struct elements){keys.data + col, keys.stride, 1}, (struct rows){turned[0], QUERY_BLOCK},
                  b->keys, round_up(b->queries, LANES), cols, col > 0);
  }
}

// The scores of one key for the vector of queries from q on, with -∞ for those that cannot see it.
INLINE vec visible_scores(const float *scores, const struct block *b, int key, int q) {
  vec x = load(scores + key * QUERY_BLOCK + q);
  int blind = key - b->horizon - q;
  return blind > 0 ? choose(first_lanes(blind), splat(-INFINITY), x) : x;
}

INLINE float dot(const float *a, const float *b, int n) {
  vec sum = splat(0);
  for (int c = 0; c < n; c += LANES) {
    sum = fused(load_part(a + c, n - c), load_part(b + c, n - c), sum);
  }
  return sum_lanes(sum);
}

INLINE void scale_row(float *row, int n, float factor) {
  for (int c = 0; c < n; c += LANES) {
    store_part(row + c, load_part(row + c, n - c) * factor, n - c);
  }
}

// One query against all its keys, as in cached decoding. Here the lanes hold keys.
static void attend_once(const struct attention *op, struct block b, int head) {
  struct rows out = rows_at(op->out, b.query, &b);
  float largest = -INFINITY, total = 0;
  for (int first = 0; first < b.keys; first += KEY_BLOCK) {
    _Alignas(vec) float scores[KEY_BLOCK];
    int keys = smaller(KEY_BLOCK, b.keys - first);
    float before = largest;
    for (int k = 0; k < keys; k++) {
      scores[k] = b.scale *
                  dot(rows_at(op->q, b.query, &b).data, rows_at(op->k, b.key + first + k, &b).data, b.width);
      largest = scores[k] > largest ? scores[k] : largest;
    }
    vec sum = splat(0);
    for (int k = 0; k < keys; k += LANES) {
      vec x = keep(first_lanes(keys - k), exponential(load_part(scores + k, keys - k) - largest));
      store(scores + k, x);
      sum += x;
    }
    if (first > 0) {
      float shrink = expf(before - largest);
      total *= shrink;
      scale_row(out.data, b.width, shrink);
    }
    total += sum_lanes(sum);
    small_product(b.coming, out, (struct elements){scores, 0, 1}, rows_at(op->v, b.key + first, &b), 1,
                  b.width, keys, first > 0);
  }
  scale_row(out.data, b.width, 1 / total);
  row_of(op->log_sum, b.query)[head] = largest + logf(total);
}

// The part of `all` that starts at the given query and key. It leaves out keys that no query sees.
INLINE struct block block_at(struct block all, int query, int key) {
  struct block b = all;
  b.query += query;
  b.queries = smaller(QUERY_BLOCK, all.queries - query);
  b.key += key;
  b.horizon = smaller((int64_t)all.horizon + query - key, KEY_BLOCK);
  b.keys = smaller(smaller(KEY_BLOCK, all.keys - key), b.horizon + b.queries);
  return b;
}

static void attend(const struct attention *op, struct block all, int head) {
  if (all.queries == 1) {
    attend_once(op, all, head);
    return;
  }
  for (int query = 0; query < all.queries; query += QUERY_BLOCK) {
    _Alignas(vec) float scores[KEY_BLOCK * QUERY_BLOCK], largest[QUERY_BLOCK], total[QUERY_BLOCK],
        shrink[QUERY_BLOCK];
    struct rows out = rows_at(op->out, all.query + query, &all);
    struct block b;
    for (int key = 0; (b = block_at(all, query, key)).keys > 0; key += KEY_BLOCK) {
      score_block(scores, rows_at(op->k, b.key, &b), rows_at(op->q, b.query, &b), &b, b.scale);
      for (int q = 0; q < b.queries; q += LANES) {
        vec before = key > 0 ? load(largest + q) : splat(-INFINITY), top = before, sum = splat(0);
        for (int k = 0; k < b.keys; k++) {
          top = maximum(visible_scores(scores, &b, k, q), top);
        }
        for (int k = 0; k < b.keys; k++) {
          vec x = exponential(visible_scores(scores, &b, k, q) - top);
          store(scores + k * QUERY_BLOCK + q, x);
          sum += x;
        }
        if (key > 0) {
          store(shrink + q, exponential(before - top));
          sum = fused(load(total + q), load(shrink + q), sum);
        }
        store(largest + q, top);
        store(total + q, sum);
      }
      for (int q = 0; key > 0 && q < b.queries; q++) {
        scale_row(out.data + q * out.stride, b.width, shrink[q]);
      }
      small_product(b.coming, out, (struct elements){scores, 1, QUERY_BLOCK}, rows_at(op->v, b.key, &b),
                    b.queries, b.width, b.keys, key > 0);
    }
    for (int q = 0; q < b.queries; q++) {
      scale_row(out.data + q * out.stride, b.width, 1 / total[q]);
      row_of(op->log_sum, b.query + q)[head] = largest[q] + logf(total[q]);
    }
  }
}

// The queries are taken from last to first, since the last see every key and so write all of DK and DV.
static void attend_backward(const struct attention *op, struct block all, int head) {
  const int last = (all.queries - 1) / QUERY_BLOCK * QUERY_BLOCK;
  for (int query = last; query >= 0; query -= QUERY_BLOCK) {
    _Alignas(vec) float weights[KEY_BLOCK * QUERY_BLOCK], slopes[KEY_BLOCK * QUERY_BLOCK];
    _Alignas(vec) float log_sum[QUERY_BLOCK] = {0}, mean_slope[QUERY_BLOCK] = {0};
    struct block b = block_at(all, query, 0);
    struct rows queries = rows_at(op->q, b.query, &b), d_out = rows_at(op->d_out, b.query, &b);
    for (int q = 0; q < b.queries; q++) {
      log_sum[q] = row_of(op->log_sum, b.query + q)[head];
      mean_slope[q] =
          b.scale * dot(d_out.data + q * d_out.stride, rows_at(op->out, b.query + q, &b).data, b.width);
    }
    for (int key = 0; (b = block_at(all, query, key)).keys > 0; key += KEY_BLOCK) {
      struct rows keys = rows_at(op->k, b.key, &b);
      score_block(weights, keys, queries, &b, b.scale);
      score_block(slopes, rows_at(op->v, b.key, &b), d_out, &b, b.scale);
      for (int q = 0; q < b.queries; q += LANES) {
        for (int k = 0; k < b.keys; k++) {
          int at = k * QUERY_BLOCK + q;
          vec weight = exponential(visible_scores(weights, &b, k, q) - load(log_sum + q));
          store(weights + at, weight);
          store(slopes + at, weight * (load(slopes + at) - load(mean_slope + q)));
        }
      }
      small_product(b.coming, rows_at(op->dv, b.key, &b), (struct elements){weights, QUERY_BLOCK, 1}, d_out,
                    b.keys, b.width, b.queries, query < last);
      small_product(b.coming, rows_at(op->dk, b.key, &b), (struct elements){slopes, QUERY_BLOCK, 1}, queries,
                    b.keys, b.width, b.queries, query < last);
      small_product(b.coming, rows_at(op->dq, b.query, &b), (struct elements){slopes, 1, QUERY_BLOCK}, keys,
                    b.queries, b.width, b.keys, key > 0);
    }
  }
}

static struct block head_of(const struct attention *op, int task) {
  const int sequence = task / op->heads, width = op->q.cols / op->heads;
  struct block all = {
      .col = task % op->heads * width,
      .width = width,
      .query = op->queries.start[sequence],
      .queries = op->queries.length[sequence],
      .key = op->keys.start[sequence],
      .keys = op->keys.length[sequence],
      .scale = 1 / sqrtf((float)width),
  };
  all.horizon = op->causal ? all.keys - all.queries : all.keys;
  return all;
}

// The op's count of sequences is the live one.
static void attention_task(const void *arguments, int task, struct worker *worker) {
  (void)worker;
  const struct attention *op = arguments;
  const bool backward = op->d_out.data;
  struct block all = head_of(op, task);
  struct coming coming;
  coming.count = 0;
  all.coming = &coming;
  if (all.queries > 1 && task + 1 < op->sequences * op->heads) {
    const struct block next = head_of(op, task + 1);
    const int tiles = divide_up(all.keys, SMALL_ROWS) * (backward ? 2 + 3 * divide_up(all.width, 2 * LANES)
                                                                  : 1 + divide_up(all.width, 2 * LANES));
    const struct matrix *by_query[] = {&op->q, &op->out, &op->d_out, &op->dq},
                        *by_key[] = {&op->k, &op->v, &op->dk, &op->dv};
    for (int i = 0; i < (backward ? 4 : 2); i++) {
      coming.parts[coming.count++] =
          ahead_in(*by_query[i], next.query, smaller(next.queries, KEY_BLOCK), next.col, next.width, tiles);
      coming.parts[coming.count++] =
          ahead_in(*by_key[i], next.key, smaller(next.keys, KEY_BLOCK), next.col, next.width, tiles);
    }
  }
  (backward ? attend_backward : attend)(op, all, task % op->heads);
}

// Computes the gradient if the op has one.
KERNEL(attention) {
  const struct attention *op = arguments;
  int sequences = live_rows(run, op->live, op->sequences);
  for (int i = 0; i < sequences; i++) {
    run->account->flops +=
        (op->d_out.data ? 10.0 : 4.0) * op->queries.length[i] * op->keys.length[i] * op->q.cols;
  }
  struct attention live = *op;
  live.sequences = sequences;
  espalier_parallel(run, attention_task, &live, sequences * op->heads);
}

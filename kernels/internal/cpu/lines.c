// Reductions and softmax, written once for both axes. A walk is a series of vectors: along a row, where the
// lanes share one line, or down a sequence, where each lane has a line of its own.
#include "lines.h"

#include "functions.h"

struct line_walk {
  bool down;
  int row, col;  // of its first vector
  int steps;
  int own_row;  // in a matrix that has one number for each line
  int cols;     // of x
};

// How many lanes of a step lie in the matrix; it may be above LANES.
INLINE int walk_lanes(struct line_walk w, int step) {
  return w.cols - (w.down ? w.col : step * LANES);
}

INLINE float *walk_at(struct line_walk w, struct matrix m, int step) {
  return w.down ? row_of(m, w.row + step) + w.col : row_of(m, w.row) + step * LANES;
}

// Lanes outside the matrix read as `outside`.
INLINE vec walk_load(struct line_walk w, struct matrix m, int step, float outside) {
  const int n = walk_lanes(w, step);
  const float *from = walk_at(w, m, step);
  return n >= LANES ? load(from) : choose(first_lanes(n), load_part(from, n), splat(outside));
}

INLINE void put_part(float *to, vec x, int n, bool accumulate) {
  store_part(to, accumulate ? x + load_part(to, n) : x, n);
}

INLINE void walk_store(struct line_walk w, const struct line_op *op, int step, vec x) {
  put_part(walk_at(w, op->out, step), x, walk_lanes(w, step), op->accumulate);
}

// Turns each lane's part of a sum into its line's sum.
INLINE vec line_total(struct line_walk w, vec parts) {
  return w.down ? parts : splat(sum_lanes(parts));
}

INLINE vec line_sum(struct line_walk w, struct matrix m) {
  vec sum = splat(0);
  for (int step = 0; step < w.steps; step++) {
    sum += walk_load(w, m, step, 0);
  }
  return line_total(w, sum);
}

INLINE vec line_max(struct line_walk w, struct matrix m) {
  vec highest = splat(-INFINITY), nans = splat(0);
  for (int step = 0; step < w.steps; step++) {
    const vec x = walk_load(w, m, step, -INFINITY);
    highest = maximum(x, highest);
    nans = choose(equal(x, x), nans, x);
  }
  return (w.down ? highest : splat(largest_lane(highest))) + line_total(w, nans);
}

INLINE void line_max_grad(struct line_walk w, const struct line_op *op) {
  const vec highest = line_max(w, op->x);
  vec ties = splat(0);
  for (int step = 0; step < w.steps; step++) {
    ties += keep(equal(walk_load(w, op->x, step, NAN), highest), splat(1));
  }
  const float *grad = row_of(op->grad, w.own_row) + w.col;
  const vec share = (w.down ? load_part(grad, w.cols - w.col) : splat(*grad)) / line_total(w, ties);
  for (int step = 0; step < w.steps; step++) {
    walk_store(w, op, step, keep(equal(walk_load(w, op->x, step, NAN), highest), share));
  }
}

INLINE void line_softmax(struct line_walk w, const struct line_op *op) {
  const vec highest = line_max(w, op->x);
  vec sum = splat(0);
  for (int step = 0; step < w.steps; step++) {
    sum += exponential(walk_load(w, op->x, step, -INFINITY) - highest);
  }
  sum = line_total(w, sum);
  const vec log_sum = log_of(sum), inverse = 1.0f / sum;
  for (int step = 0; step < w.steps; step++) {
    const vec x = walk_load(w, op->x, step, -INFINITY) - highest;
    walk_store(w, op, step, op->log ? x - log_sum : exponential(x) * inverse);
  }
}

INLINE void line_softmax_grad(struct line_walk w, const struct line_op *op) {
  vec sum = splat(0);
  for (int step = 0; step < w.steps; step++) {
    sum = fused(op->log ? splat(1) : walk_load(w, op->x, step, 0), walk_load(w, op->grad, step, 0), sum);
  }
  sum = line_total(w, sum);
  for (int step = 0; step < w.steps; step++) {
    const vec y = walk_load(w, op->x, step, 0), dy = walk_load(w, op->grad, step, 0);
    walk_store(w, op, step, op->log ? dy - exponential(y) * sum : y * (dy - sum));
  }
}

INLINE void line_run(struct line_walk w, const struct line_op *op) {
  switch (op->method) {
    case LINE_REDUCE:
      put_part(row_of(op->out, w.own_row) + w.col, op->max ? line_max(w, op->x) : line_sum(w, op->x),
               op->out.cols - w.col, op->accumulate);
      break;
    case LINE_MAX_GRAD:
      line_max_grad(w, op);
      break;
    case LINE_SOFTMAX:
      line_softmax(w, op);
      break;
    case LINE_SOFTMAX_GRAD:
      line_softmax_grad(w, op);
      break;
  }
}

static void lines_along_rows(const void *arguments, int first, int end) {
  const struct line_op op = *(const struct line_op *)arguments;
  for (int row = first; row < end; row++) {
    line_run((struct line_walk){false, row, 0, divide_up(op.x.cols, LANES), row, op.x.cols}, &op);
  }
}

// Each unit is one vector of columns of one sequence.
static void lines_down_sequences(const void *arguments, int first, int end) {
  const struct line_op op = *(const struct line_op *)arguments;
  const int across = divide_up(op.x.cols, LANES);
  for (int unit = first; unit < end; unit++) {
    const int sequence = unit / across, col = unit % across * LANES;
    line_run((struct line_walk){true, op.start[sequence], col, op.length[sequence], sequence, op.x.cols},
             &op);
  }
}

KERNEL(lines) {
  const struct line_op *op = arguments;
  if (op->start) {
    const int units = live_rows(run, op->live, op->sequences) * divide_up(op->x.cols, LANES);
    espalier_each_row(run, lines_down_sequences, op, units,
                      (int64_t)divide_up(op->x.rows, op->sequences) * LANES);
  } else {
    espalier_each_row(run, lines_along_rows, op, live_rows(run, op->live, op->x.rows), op->x.cols);
  }
}

// The arguments of the kernel for reductions, softmax and their gradients, which Go fills in. Package
// kernels says what they mean.
#ifndef ESPALIER_LINES_H
#define ESPALIER_LINES_H

#include "runtime.h"

enum line_method { LINE_REDUCE, LINE_MAX_GRAD, LINE_SOFTMAX, LINE_SOFTMAX_GRAD };

struct line_op {
  struct live live;
  const int32_t *start, *length;  // NULL if the lines are rows
  int32_t sequences;
  enum line_method method;
  bool max, log, accumulate;
  struct matrix x, grad, out;  // for the gradient of softmax, x is Y
};
extern const struct kernel espalier_lines;

#endif

// The arguments of the window kernel, which Go fills in. Package kernels says what they mean.
#ifndef ESPALIER_WINDOW_H
#define ESPALIER_WINDOW_H

#include "runtime.h"

struct window {
  struct live live;
  struct matrix x, out;
  int64_t first;
  const int32_t *index;  // optional
  bool accumulate;
};
extern const struct kernel espalier_window;

#endif

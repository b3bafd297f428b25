// The arguments of the kernel for unfold and its gradient, which Go fills in. Package kernels says what
// they mean.
#ifndef ESPALIER_CONVOLUTION_H
#define ESPALIER_CONVOLUTION_H

#include "runtime.h"

struct unfold {
  struct live live;
  const int32_t *owners;
  int32_t width;
  bool gradient, accumulate;
  struct matrix narrow, wide;  // X and Out, or DX and DOut
};
extern const struct kernel espalier_unfold;

#endif

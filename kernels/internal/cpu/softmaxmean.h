// The arguments of the softmax_mean kernel, which Go fills in. Package kernels says what they mean.
#ifndef ESPALIER_SOFTMAXMEAN_H
#define ESPALIER_SOFTMAXMEAN_H

#include "runtime.h"

struct softmax_mean {
  struct live live;
  const int32_t *start, *length;
  int32_t first;
  struct matrix scores, values, log_sum, out;
};
extern const struct kernel espalier_softmax_mean;

#endif

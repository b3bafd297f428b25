// Elementary functions that CUDA lacks.
#pragma once

#include "common.cuh"

// Good to two units in the last place, where a true division would be a call.
__device__ __forceinline__ float reciprocal(float x) {
  return __fdividef(1.0f, x);
}

__device__ __forceinline__ float sigmoid(float x) {
  const float small = expf(-fabsf(x));
  return (x > 0.0f ? 1.0f : small) * reciprocal(1.0f + small);
}

// Orders the elements of a row, so that a reduction finds the largest and its column at once.
#pragma once

#include "common.cuh"

// An integer that is larger for a larger value, and among equals for an earlier column.
__device__ __forceinline__ unsigned long long rank_of(float value, int col) {
  const unsigned bits = value == 0.0f ? 0u : __float_as_uint(value);  // −0 equals +0
  const unsigned ordered = bits >> 31 ? ~bits : bits | 0x80000000u;
  return static_cast<unsigned long long>(ordered) << 32 | ~static_cast<unsigned>(col);
}

__device__ __forceinline__ int column_of(unsigned long long rank) {
  return ~static_cast<unsigned>(rank);
}

struct Higher {
  __device__ __forceinline__ unsigned long long operator()(unsigned long long a, unsigned long long b) const {
    return a > b ? a : b;
  }
};

// The twins of the wrappers in ptx.cuh. Every compilation starts with this file.
#pragma once

#include "hopper_twins.h"
#include "sparse_twins.h"
#include "threads.h"

#if __CUDA_ARCH__ >= 800
#define PTX_INSTRUCTIONS

inline unsigned cvt_bf16x2(float low, float high) {
  const auto narrow = [](float value) {
    const unsigned kept = __float_as_uint(value) >> 16, dropped = __float_as_uint(value) & 0xffff;
    return value != value ? 0x7fff : kept + (dropped + kept % 2 > 0x8000);
  };
  return narrow(high) << 16 | narrow(low);
}

inline float ex2_approx(float x) {
  const float power = exp2f(x);
  return power < 0x1p-126f ? 0.0f : power;
}

inline void ldmatrix_x2(unsigned (&out)[2], const void *row) {
  sim_ldmatrix(out, row, 2, false);
}
inline void ldmatrix_x2_trans(unsigned (&out)[2], const void *row) {
  sim_ldmatrix(out, row, 2, true);
}
inline void ldmatrix_x4(unsigned (&out)[4], const void *row) {
  sim_ldmatrix(out, row, 4, false);
}
inline void ldmatrix_x4_trans(unsigned (&out)[4], const void *row) {
  sim_ldmatrix(out, row, 4, true);
}

inline void mma_m16n8k16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  sim_mma(c, a, b);
}

inline void cp_async_16(void *shared, const void *global, int source_bytes = 16) {
  sim_copy_async(shared, global, source_bytes);
}

inline void cp_async_commit() {
  sim_copy_commit();
}

template <int Pending>
void cp_async_wait() {
  sim_copy_wait(Pending);
}
#endif

// CUDA's math and bit functions. The compiler is told not to fuse, so plain operators round as the _rn
// functions do.
#pragma once

#include "language.h"

#define SIM_UNARY(name)                     \
  extern "C" float name##f(float) noexcept; \
  extern "C" double name(double) noexcept;  \
  inline float name(float x) {              \
    return name##f(x);                      \
  }

#define SIM_BINARY(name)                           \
  extern "C" float name##f(float, float) noexcept; \
  extern "C" double name(double, double) noexcept; \
  inline float name(float x, float y) {            \
    return name##f(x, y);                          \
  }

SIM_UNARY(fabs)
SIM_UNARY(sqrt)
SIM_UNARY(exp)
SIM_UNARY(exp2)
SIM_UNARY(expm1)
SIM_UNARY(log)
SIM_UNARY(log2)
SIM_UNARY(log1p)
SIM_UNARY(sin)
SIM_UNARY(cos)
SIM_UNARY(tanh)
SIM_UNARY(erf)
SIM_UNARY(erfc)
SIM_UNARY(floor)
SIM_UNARY(ceil)
SIM_UNARY(trunc)
SIM_UNARY(rint)
SIM_UNARY(nearbyint)
SIM_UNARY(round)
SIM_BINARY(fmin)
SIM_BINARY(fmax)
SIM_BINARY(fmod)
SIM_BINARY(pow)
SIM_BINARY(copysign)

extern "C" {
float fmaf(float, float, float) noexcept;
double fma(double, double, double) noexcept;
float ldexpf(float, int) noexcept;
double ldexp(double, int) noexcept;
long long llrintf(float) noexcept;
long long llrint(double) noexcept;
void *memcpy(void *, const void *, size_t) noexcept;
void *memset(void *, int, size_t) noexcept;
int printf(const char *, ...);
}

inline float fma(float x, float y, float z) {
  return fmaf(x, y, z);
}
inline float rsqrtf(float x) {
  return 1.0f / sqrtf(x);
}
inline double rsqrt(double x) {
  return 1.0 / sqrt(x);
}
inline bool isnan(double x) {
  return __builtin_isnan(x);
}
inline bool isinf(double x) {
  return __builtin_isinf(x);
}
inline bool isfinite(double x) {
  return __builtin_isfinite(x);
}
inline bool signbit(double x) {
  return __builtin_signbit(x);
}

// As on the GPU, a NaN loses to a number.
template <class A, class B>
auto min(A a, B b) -> decltype(+a + b) {
  const decltype(+a + b) x = a, y = b;
  return x < y || y != y ? x : y;
}

template <class A, class B>
auto max(A a, B b) -> decltype(+a + b) {
  const decltype(+a + b) x = a, y = b;
  return x > y || y != y ? x : y;
}

template <class T>
T abs(T x) {
  return x > 0 ? x : 0 - x;
}

// These take the hardware's route, through base 2, and so have errors of about the same size.
inline float __expf(float x) {
  return exp2f(x * 1.44269504f);
}
inline float __log2f(float x) {
  return log2f(x);
}
inline float __logf(float x) {
  return log2f(x) * 0.693147181f;
}
inline float __powf(float x, float y) {
  return exp2f(y * log2f(x));
}
inline float __fdividef(float x, float y) {
  return x * (1.0f / y);
}

inline float __saturatef(float x) {
  return min(max(x, 0.0f), 1.0f);
}
inline float __frcp_rn(float x) {
  return 1.0f / x;
}
inline float __fsqrt_rn(float x) {
  return sqrtf(x);
}
inline float __frsqrt_rn(float x) {
  return static_cast<float>(rsqrt(x));
}
inline float __fadd_rn(float x, float y) {
  return x + y;
}
inline float __fsub_rn(float x, float y) {
  return x - y;
}
inline float __fmul_rn(float x, float y) {
  return x * y;
}
inline float __fdiv_rn(float x, float y) {
  return x / y;
}
inline float __fmaf_rn(float x, float y, float z) {
  return fmaf(x, y, z);
}
inline double __dsqrt_rn(double x) {
  return sqrt(x);
}
inline double __dadd_rn(double x, double y) {
  return x + y;
}
inline double __dsub_rn(double x, double y) {
  return x - y;
}
inline double __dmul_rn(double x, double y) {
  return x * y;
}
inline double __ddiv_rn(double x, double y) {
  return x / y;
}
inline double __fma_rn(double x, double y, double z) {
  return fma(x, y, z);
}
inline float __double2float_rn(double x) {
  return static_cast<float>(x);
}

namespace sim {

template <class Integer, class Real>
Integer saturate(Real whole) {
  if (whole != whole) {
    return sizeof(Real) == 4 && sizeof(Integer) == 4 ? 0 : Integer{1} << (8 * sizeof(Integer) - 1);
  }
  constexpr bool is_signed = Integer(-1) < 0;
  constexpr Integer high = ~0ull >> (64 - 8 * sizeof(Integer) + is_signed), low = ~high;
  if (whole >= static_cast<double>(high)) {
    return high;
  }
  if (whole <= static_cast<double>(low)) {
    return low;
  }
  return static_cast<Integer>(whole);
}

}  // namespace sim

#define SIM_CONVERSIONS(real, name, Integer)      \
  inline Integer __##real##2##name##_rn(real x) { \
    return sim::saturate<Integer>(rint(x));       \
  }                                               \
  inline Integer __##real##2##name##_rz(real x) { \
    return sim::saturate<Integer>(trunc(x));      \
  }                                               \
  inline Integer __##real##2##name##_rd(real x) { \
    return sim::saturate<Integer>(floor(x));      \
  }                                               \
  inline Integer __##real##2##name##_ru(real x) { \
    return sim::saturate<Integer>(ceil(x));       \
  }                                               \
  inline real __##name##2##real##_rn(Integer x) { \
    return static_cast<real>(x);                  \
  }

SIM_CONVERSIONS(float, int, int)
SIM_CONVERSIONS(float, uint, unsigned)
SIM_CONVERSIONS(float, ll, long long)
SIM_CONVERSIONS(float, ull, unsigned long long)
SIM_CONVERSIONS(double, int, int)
SIM_CONVERSIONS(double, uint, unsigned)
SIM_CONVERSIONS(double, ll, long long)
SIM_CONVERSIONS(double, ull, unsigned long long)

inline int __float_as_int(float x) {
  return sim::bit_cast<int>(x);
}
inline unsigned __float_as_uint(float x) {
  return sim::bit_cast<unsigned>(x);
}
inline float __int_as_float(int x) {
  return sim::bit_cast<float>(x);
}
inline float __uint_as_float(unsigned x) {
  return sim::bit_cast<float>(x);
}
inline long long __double_as_longlong(double x) {
  return sim::bit_cast<long long>(x);
}
inline double __longlong_as_double(long long x) {
  return sim::bit_cast<double>(x);
}

inline int __popc(unsigned x) {
  return __builtin_popcount(x);
}
inline int __popcll(unsigned long long x) {
  return __builtin_popcountll(x);
}
inline int __clz(int x) {
  return x ? __builtin_clz(x) : 32;
}
inline int __clzll(long long x) {
  return x ? __builtin_clzll(x) : 64;
}
inline int __ffs(int x) {
  return __builtin_ffs(x);
}
inline int __ffsll(long long x) {
  return __builtin_ffsll(x);
}

inline unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  x = (x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f);
  return __builtin_bswap64(x);
}

inline unsigned __brev(unsigned x) {
  return __brevll(x) >> 32;
}
inline unsigned __umulhi(unsigned x, unsigned y) {
  return 1ull * x * y >> 32;
}

inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return static_cast<unsigned __int128>(x) * y >> 64;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) << (shift & 31) >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (1ull * high << 32 | low) >> (shift & 31);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (int i = 0; i < 4; i++) {
    result |= ((1ull * high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}

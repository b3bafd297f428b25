// The vector layer that every kernel is written over. A kernel's file, compiled as it stands, gives
// the portable family; the family_*.c files compile it again for an instruction set.
//
// A vec is LANES floats, with the usual operators. A lanes value picks some of them.
#ifndef ESPALIER_VECTOR_H
#define ESPALIER_VECTOR_H

#include <math.h>
#include <string.h>

#include "ops.h"

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF  // as GCC has it with -std=c11
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")

#if defined(USE_AVX512)
#define FAMILY(name) name##_avx512
enum { LANES = 16, REGISTERS = 32 };
#elif defined(USE_AVX2)
#define FAMILY(name) name##_avx2
enum { LANES = 8, REGISTERS = 16 };
#elif defined(USE_NEON)
#define FAMILY(name) name##_neon
enum { LANES = 4, REGISTERS = 32 };
#else
#define USE_PORTABLE
#define FAMILY(name) name##_portable
enum { LANES = 4, REGISTERS = 16 };
#endif

// KERNEL(name) opens the definition of a kernel, with run and arguments as its parameters. The
// portable one also defines the table of all families.
#define KERNEL_HEAD(name) void FAMILY(espalier_##name)(const struct run *run, const void *arguments)
#if !defined(USE_PORTABLE)
#define KERNEL(name) KERNEL_HEAD(name)
#elif defined(__x86_64__)
#define KERNEL(name)                                                                            \
  kernel_function espalier_##name##_portable, espalier_##name##_avx2, espalier_##name##_avx512; \
  const struct kernel espalier_##name = {                                                       \
      {espalier_##name##_portable, espalier_##name##_avx2, espalier_##name##_avx512}};          \
  KERNEL_HEAD(name)
#elif defined(__aarch64__)
#define KERNEL(name)                                                                            \
  kernel_function espalier_##name##_portable, espalier_##name##_neon;                           \
  const struct kernel espalier_##name = {{espalier_##name##_portable, espalier_##name##_neon}}; \
  KERNEL_HEAD(name)
#else
#define KERNEL(name)                                                    \
  kernel_function espalier_##name##_portable;                           \
  const struct kernel espalier_##name = {{espalier_##name##_portable}}; \
  KERNEL_HEAD(name)
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef float loose_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

INLINE vec load(const float *from) {
  return *(const loose_vec *)from;
}

INLINE void store(float *to, vec x) {
  *(loose_vec *)to = x;
}

INLINE vec splat(float x) {
  return x - (vec){0};
}

INLINE uvec splat_word(uint32_t x) {
  return x + (uvec){0};
}

INLINE uvec lane_numbers(void) {
  static const uint32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return (uvec)load((const float *)numbers);
}

// Each of these headers defines:
//
//   lanes from_bits(bits), to_bits(lanes)   lane i is bit i; higher bits are ignored
//   greater(a, b), equal(a, b)              false for NaN
//   below(a, b)                             on unsigned words
//   choose(lanes, a, b), keep(lanes, a)     a in those lanes, and b or +0 in the others
//   load_first(from, n), store_first        n lanes, for 0 <= n <= LANES; the others load as 0
//   fused(a, b, c)                          a * b + c
//   maximum(a, b)                           b if either is NaN
//   square_root(a), sum_lanes(a), largest_lane(a)
//   splat_one_of(four, i)                   splat(four[i]), for a caller that wants all four
//   sum_four(a)                             the sum_lanes of four vectors, as a quad
//   transpose(rows)                         of LANES vectors
//   compress(to, bits, a)                   stores those lanes side by side, and garbage up to LANES
//   load_halves(from), load_float16(from)   LANES 16-bit elements: as the low halves of words, or widened
//   spread(bits, a)                         the first lanes of a in those lanes, and +0 in the others
#ifdef USE_AVX512
#include "vector_avx512.h"
#else
#include "vector_narrow.h"
#endif

// Returns x, which the compiler then computes here, and not later with what uses it.
INLINE vec in_order(vec x) {
#if defined(__x86_64__)
  __asm__ volatile("" : "+v"(x));
#endif
  return x;
}

// One lane of fused.
INLINE float fused_one(float a, float b, float c) {
#ifdef USE_PORTABLE
  return a * b + c;
#else
  return __builtin_fmaf(a, b, c);
#endif
}

#define ALL_LANES ((1u << LANES) - 1)

// Loads the first n lanes, for any n, and touches no memory beyond them.
INLINE vec load_part(const float *from, int n) {
  return __builtin_expect(n >= LANES, 1) ? load(from) : load_first(from, n > 0 ? n : 0);
}

INLINE void store_part(float *to, vec x, int n) {
  if (__builtin_expect(n >= LANES, 1)) {
    store(to, x);
  } else if (n > 0) {
    store_first(to, x, n);
  }
}

// Like choose, but the other lanes keep their very bits. Clang would add -0 to them instead, which
// changes a signalling NaN.
INLINE vec change(lanes picked, vec after, vec before) {
#if defined(__x86_64__)
  __asm__("" : "+v"(after));
#elif defined(__aarch64__)
  __asm__("" : "+w"(after));
#else
  __asm__("" : "+m"(after));
#endif
  return choose(picked, after, before);
}

INLINE lanes first_lanes(int n) {
  return from_bits(n >= LANES ? ALL_LANES : (1u << (n > 0 ? n : 0)) - 1);
}

// The bits of a mask's row for the vector at col, a multiple of LANES. No mask keeps everything.
INLINE uint32_t mask_bits(const uint32_t *row, int col) {
  return row ? row[(unsigned)col / 32] >> (unsigned)col % 32 & ALL_LANES : ALL_LANES;
}

// Loads the vector at col of a row of cols, with zeros under the mask's zero bits and past the end.
INLINE vec load_kept(const float *row, const uint32_t *mask, int col, int cols) {
  vec x = load_part(row + col, cols - col);
  return mask && col < cols ? keep(from_bits(mask_bits(mask, col)), x) : x;
}

INLINE vec round_bf16(vec x) {
  uvec bits = (uvec)x;
  uvec rounded = bits + 0x7FFF + (bits >> 16 & 1);
  return (vec)((uvec)choose(equal(x, x), (vec)rounded, (vec)(bits | 0x400000)) & 0xFFFF0000);
}

// e^x for x up to 88, to about one unit in the last place. It is 0 below -87.7, and passes NaN on.
INLINE vec exponential(vec x) {
  const float shifter = 0x1.8p23f + 127;  // leaves the biased exponent in the low bits
  x = maximum(splat(-88.0f), x);
  vec shifted = fused(x, splat(1.44269504f), splat(shifter));
  vec twos = shifted - shifter;
  vec rest = fused(twos, splat(2.12194440e-4f), fused(twos, splat(-0.693359375f), x));
  vec series = fused(rest, splat(1.38368458e-3f), splat(8.37481581e-3f));
  series = fused(series, rest, splat(4.16682251e-2f));
  series = fused(series, rest, splat(1.66664198e-1f));
  series = fused(series, rest, splat(4.99999911e-1f));
  series = fused(series, rest, splat(1.0f));
  series = fused(series, rest, splat(1.0f));
  return series * (vec)((uvec)shifted << 23);
}

// The hash of package internal/random, on a word or on a vector of them.
#define RANDOM_STEP 0x9E3779B9u
#define DEFINE_MIX(name, type)       \
  INLINE type name(type x) {         \
    x = (x ^ x >> 16) * 0x7FEB352Du; \
    x = (x ^ x >> 15) * 0x846CA68Bu; \
    return x ^ x >> 16;              \
  }
DEFINE_MIX(mix, uint32_t)
DEFINE_MIX(mix_lanes, uvec)

// The random words of the vector at col, in a row with this key.
INLINE uvec random_lanes(uint32_t key, int col) {
  return mix_lanes(lane_numbers() * RANDOM_STEP + (key + (uint32_t)col * RANDOM_STEP));
}

INLINE uint32_t dropout_key(const struct dropout *dropout, int row) {
  return dropout->keys ? mix(dropout->keys[row] + dropout->site * RANDOM_STEP) : 0;
}

INLINE vec drop(const struct dropout *dropout, uint32_t key, int col, vec x) {
  return choose(below(random_lanes(key, col), splat_word(dropout->threshold)), splat(0), x * dropout->scale);
}

#endif

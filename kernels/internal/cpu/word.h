// Products multiply 32-bit words. A word holds WORD_DEPTH steps of the depth: one float,
// or a pair of bf16 with the earlier step in the low half.
//
//   words_along(x, bf16)      words of WORD_DEPTH vectors that follow each other along the depth
//   words_across(x, bf16)     words of WORD_DEPTH vectors, each of which is one step
//   multiply_words(a, b, c)   c plus the products within each lane
#ifndef ESPALIER_WORD_H
#define ESPALIER_WORD_H

#include "product.h"

#ifndef PAIRED

enum { WORD_DEPTH = 1 };

INLINE vec words_along(const vec *x, bool bf16) {
  return operand(x[0], bf16);
}

INLINE vec words_across(const vec *x, bool bf16) {
  return operand(x[0], bf16);
}

INLINE vec multiply_words(vec a, vec b, vec c) {
  return fused(a, b, c);
}

#else

enum { WORD_DEPTH = 2 };

INLINE vec words_along(const vec *x, bool bf16) {
  (void)bf16;
#ifdef EMULATED
  __m256i low = _mm512_cvtepi32_epi16((__m512i)((uvec)round_bf16(x[0]) >> 16));
  __m256i high = _mm512_cvtepi32_epi16((__m512i)((uvec)round_bf16(x[1]) >> 16));
  return (vec)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
#else
  return (vec)_mm512_cvtne2ps_pbh(x[1], x[0]);  // The second operand fills the low half.
#endif
}

INLINE vec words_across(const vec *x, bool bf16) {
  uvec interleave = lane_numbers() | (lane_numbers() + LANES) << 16;
  return (vec)_mm512_permutexvar_epi16((__m512i)interleave, (__m512i)words_along(x, bf16));
}

INLINE vec multiply_words(vec a, vec b, vec c) {
#ifdef EMULATED
  c = fused((vec)((uvec)a & 0xFFFF0000), (vec)((uvec)b & 0xFFFF0000), c);
  return fused((vec)((uvec)a << 16), (vec)((uvec)b << 16), c);
#else
  return _mm512_dpbf16_ps(c, (__m512bh)a, (__m512bh)b);
#endif
}

#endif

// The float in the low half of each word, or the high; a word that is one float is all of it.
INLINE vec word_half(vec words, int half) {
  return WORD_DEPTH == 1 ? words : (vec)(half ? (uvec)words & 0xFFFF0000 : (uvec)words << 16);
}

// Broadcasts a word without arithmetic, which could change a pair that looks like a denormal or NaN.
INLINE vec splat_from(const float *word) {
  uint32_t bits;
  memcpy(&bits, word, sizeof bits);
  return (vec)splat_word(bits);
}

#endif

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

// multiply_words, with b in memory. GCC does not fuse a load with the bf16 instruction by itself.
INLINE vec multiply_words_at(vec a, const float *b, vec c) {
#if defined(PAIRED) && !defined(EMULATED)
  __asm__("vdpbf16ps %2, %1, %0" : "+v"(c) : "v"(a), "m"(*(const loose_vec *)b));
  return c;
#else
  return multiply_words(a, load(b), c);
#endif
}

// Of two vectors of pairs, the words that pair an element of a with the same one of b: the first half or the
// second.
INLINE vec interleave(vec a, vec b, int half) {
#ifdef PAIRED
  return (vec)(half ? _mm512_unpackhi_epi16((__m512i)a, (__m512i)b)
                    : _mm512_unpacklo_epi16((__m512i)a, (__m512i)b));
#else
  return half ? b : a;
#endif
}

// The lane for the i-th word, such that interleave gives the elements in order. It works within each four
// lanes.
INLINE int lane_for(int i) {
  return WORD_DEPTH == 1 ? i : i % 8 / 2 * 4 + i / 8 * 2 + i % 2;
}

// Broadcasts a word without arithmetic, which could change a pair that looks like a denormal or NaN.
INLINE vec splat_from(const float *word) {
  uint32_t bits;
  memcpy(&bits, word, sizeof bits);
  return (vec)splat_word(bits);
}

#endif

// Elementary functions of a vector, each good to a few units in the last place. All pass NaN on.
#ifndef ESPALIER_FUNCTIONS_H
#define ESPALIER_FUNCTIONS_H

#include "vector.h"

#define SIGN_BIT 0x80000000u

INLINE vec magnitude_of(vec x) {
  return (vec)((uvec)x & ~SIGN_BIT);
}

// e^x for any x. Above the range of exponential, it squares e^(x/2), which overflows where it should.
INLINE vec exp_of(vec x) {
  const lanes large = greater(x, splat(88));
  const vec power = exponential(choose(large, choose(greater(x, splat(176)), splat(88), x * 0.5f), x));
  return choose(large, power * power, power);
}

INLINE vec sigmoid_of(vec x) {
  const vec small = exponential(-magnitude_of(x));
  return choose(greater(x, splat(0)), splat(1), small) / (1.0f + small);
}

// Near zero the quotient would cancel, so Taylor's series takes over.
INLINE vec tanh_of(vec x) {
  const vec size = magnitude_of(x), square = x * x, small = exponential(-2.0f * size);
  vec series = fused(square, splat(62.0f / 2835), splat(-17.0f / 315));
  series = fused(series, square, splat(2.0f / 15));
  series = fused(series, square, splat(-1.0f / 3));
  series = fused(series * square, size, size);
  const vec result = choose(greater(splat(0.25f), size), series, (1.0f - small) / (1.0f + small));
  return (vec)((uvec)result | ((uvec)x & SIGN_BIT));
}

// ln(1 + x) for x from -1/2 to 1, by the series of 2 artanh(x / (2 + x)).
INLINE vec log_near_one(vec x) {
  const vec ratio = x / (2.0f + x), square = ratio * ratio;
  vec series = splat(2.0f / 13);
  UNROLL for (int power = 11; power > 0; power -= 2) {
    series = fused(series, square, splat(2.0f / power));
  }
  return series * ratio;
}

INLINE vec log_of(vec x) {
  const int32_t root_half = 0x3F3504F3;  // so that the mantissa lies between 0.707 and 1.414
  const ivec twos = ((ivec)magnitude_of(x) - root_half) >> 23;
  const vec mantissa = (vec)((uvec)x - ((uvec)twos << 23));
  vec result = fused(__builtin_convertvector(twos, vec), splat(0.693147181f), log_near_one(mantissa - 1.0f));
  result = choose(equal(x, splat(INFINITY)), x, result);
  return choose(greater(x, splat(0)), result, choose(equal(x, splat(0)), splat(-INFINITY), splat(NAN)));
}

#endif

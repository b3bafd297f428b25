// Compiles kernels for the instruction set named by TARGET, with no compiler flag: all of them, or
// only the products and their packing if PAIRED is defined. The products of int8 are compiled apart, with
// ONLY_QUANTIZED.
#include <math.h>
#include <string.h>

#define PRAGMA_TEXT(text) _Pragma(#text)
#define PRAGMA(text) PRAGMA_TEXT(text)

#if defined(__aarch64__)
#include <arm_neon.h>
#elif defined(__clang__)
#include <immintrin.h>
PRAGMA(clang attribute push(__attribute__((target(TARGET))), apply_to = function))
#else
#include <immintrin.h>
PRAGMA(GCC target(TARGET))
#endif

#ifdef ONLY_QUANTIZED
#include "quantized.c"
#else
#include "dense.c"
#include "pack.c"
#include "sampled.c"
#include "sparse.c"
#endif
#if !defined(PAIRED) && !defined(ONLY_QUANTIZED)
#include "argmax.c"
#include "attention.c"
#include "attention_decode.c"
#include "attention_grad.c"
#include "beam.c"
#include "checksum.c"
#include "cholesky.c"
#include "compensate.c"
#include "convert.c"
#include "convolution.c"
#include "copy.c"
#include "crossentropy.c"
#include "elementwise.c"
#include "fill.c"
#include "gated.c"
#include "gather.c"
#include "gradnorm.c"
#include "groupnorm.c"
#include "layernorm.c"
#include "leaders.c"
#include "lines.c"
#include "lstm.c"
#include "mask.c"
#include "matmul.c"
#include "noise.c"
#include "pool.c"
#include "pool2d.c"
#include "resize.c"
#include "rotary.c"
#include "select.c"
#include "softmaxmean.c"
#include "sum.c"
#include "thin.c"
#include "transposable.c"
#include "unfold2d.c"
#include "update.c"
#include "window.c"
#endif

#if defined(__clang__) && !defined(__aarch64__)
#pragma clang attribute pop
#endif

// The bf16 product with its two instructions spelt out, so that it can be tested without them.
#define USE_AVX512
#define PAIRED espalier_dense_emulated
#define EMULATED
#define TARGET "avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi,bmi2,popcnt"
#include "family.h"

// The bf16 products with their two instructions spelt out, so that they can be tested without them.
#define USE_AVX512
#define PAIRED(name) name##_emulated
#define EMULATED
#define TARGET "avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi,bmi2,popcnt"
#include "family.h"

#define USE_AVX512
#define PAIRED(name) name##_native
#define TARGET "avx512bf16,avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,bmi,bmi2,popcnt"
#include "family.h"

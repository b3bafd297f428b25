#define USE_AVX2
#define TARGET "avx2,fma,bmi,bmi2,popcnt"
#include "family.h"

#define USE_NEON
#include "family.h"

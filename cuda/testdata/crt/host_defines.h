// What CuTe's host code needs of the header of this name, which comes only with nvcc.
#pragma once

#define __host__
#define __device__
#define __device_builtin__
#define __cudart_builtin__
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define CUDARTAPI
#define CUDARTAPI_CDECL

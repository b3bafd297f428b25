// CUDA's additions to C++, for the host compiler. __global__, __shared__ and __launch_bounds__ are left
// as they are, for the stand-in NVRTC to rewrite into uses of the templates below.
#pragma once

#include "abi.h"

#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#if __CUDA_ARCH__ >= 700
#define __grid_constant__
#endif

using size_t = unsigned long;
using ptrdiff_t = long;

// They are constant for any one thread, and the instrumentation leaves constants alone.
extern const uint3 threadIdx asm("sim_thread_index");
extern const uint3 blockIdx asm("sim_block_index");
extern const uint3 blockDim asm("sim_block_extent");
extern const uint3 gridDim asm("sim_grid_extent");
constexpr int warpSize = 32;

#define SIM_VECTORS(name, T)                                   \
  struct alignas(2 * sizeof(T)) name##2 {                      \
    T x, y;                                                    \
  };                                                           \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { \
    T x, y, z, w;                                              \
  };                                                           \
  inline name##2 make_##name##2(T x, T y) {                    \
    return {x, y};                                             \
  }                                                            \
  inline name##4 make_##name##4(T x, T y, T z, T w) {          \
    return {x, y, z, w};                                       \
  }

SIM_VECTORS(char, signed char)
SIM_VECTORS(uchar, unsigned char)
SIM_VECTORS(short, short)
SIM_VECTORS(ushort, unsigned short)
SIM_VECTORS(int, int)
SIM_VECTORS(uint, unsigned)
SIM_VECTORS(longlong, long long)
SIM_VECTORS(ulonglong, unsigned long long)
SIM_VECTORS(float, float)
SIM_VECTORS(double, double)

namespace sim {

// Owner is a type made for one declaration, so each instance of a template gets its own array.
template <class T, class Owner, int Declarator>
T &static_shared(Address alignment) {
  static char key;
  return *static_cast<T *>(sim_static_shared(&key, sizeof(T), alignment));
}

template <class T>
T &dynamic_shared() {
  return *static_cast<T *>(sim_dynamic_shared());
}

// Where the parameters lie in a launch's arguments. The last entry of each array is spare.
template <class... Parameters>
struct Layout {
  unsigned sizes[sizeof...(Parameters) + 1] = {sizeof(Parameters)..., 0};
  unsigned offsets[sizeof...(Parameters) + 1] = {};

  constexpr Layout() {
    const unsigned alignments[] = {alignof(Parameters)..., 1};
    unsigned end = 0;
    for (unsigned i = 0; i <= sizeof...(Parameters); i++) {
      offsets[i] = (end + alignments[i] - 1) / alignments[i] * alignments[i];
      end = offsets[i] + sizes[i];
    }
  }
};

template <unsigned... Indices>
struct Sequence {};

template <unsigned Count, unsigned... Indices>
constexpr auto count_to() {
  if constexpr (Count == 0) {
    return Sequence<Indices...>{};
  } else {
    return count_to<Count - 1, Count - 1, Indices...>();
  }
}

#define SIM_UNCHECKED __attribute__((no_sanitize("thread", "alignment")))

template <auto Function, class Signature = decltype(Function)>
struct Entry;

template <auto Function, class... Parameters>
struct Entry<Function, void (*)(Parameters...)> {
  static constexpr Layout<Parameters...> layout{};
  static_assert(layout.offsets[sizeof...(Parameters)] <= 4096, "a kernel's parameters exceed 4 KB");

  template <unsigned... Indices>
  SIM_UNCHECKED static void call([[maybe_unused]] const char *arguments, Sequence<Indices...>) {
    Function(*reinterpret_cast<const Parameters *>(arguments + layout.offsets[Indices])...);
  }

  SIM_UNCHECKED static void run(const char *arguments) {
    call(arguments, decltype(count_to<sizeof...(Parameters)>()){});
  }

  // The arguments are those of __launch_bounds__.
  static constexpr Kernel describe(unsigned max_threads = 1024, unsigned = 0, unsigned = 0) {
    return {run, max_threads, sizeof...(Parameters), layout.offsets, layout.sizes};
  }
};

template <class T>
struct Identity {
  using Type = T;
};

template <class To, class From>
To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace sim

// The driver's results, with the numbers that cuda.h gives them, and how a call is refused.
#pragma once

#include <string>

namespace sim {

#define SIM_RESULTS(X)               \
  X(INVALID_VALUE, 1)                \
  X(OUT_OF_MEMORY, 2)                \
  X(NOT_INITIALIZED, 3)              \
  X(NO_DEVICE, 100)                  \
  X(INVALID_DEVICE, 101)             \
  X(INVALID_IMAGE, 200)              \
  X(INVALID_CONTEXT, 201)            \
  X(NO_BINARY_FOR_GPU, 209)          \
  X(INVALID_HANDLE, 400)             \
  X(ILLEGAL_STATE, 401)              \
  X(NOT_FOUND, 500)                  \
  X(NOT_READY, 600)                  \
  X(ILLEGAL_ADDRESS, 700)            \
  X(LAUNCH_OUT_OF_RESOURCES, 701)    \
  X(CONTEXT_IS_DESTROYED, 709)       \
  X(MISALIGNED_ADDRESS, 716)         \
  X(LAUNCH_FAILED, 719)              \
  X(NOT_SUPPORTED, 801)              \
  X(STREAM_CAPTURE_UNSUPPORTED, 900) \
  X(STREAM_CAPTURE_INVALIDATED, 901)

#define SIM_ENUMERATOR(name, number) name = number,
enum Result : int { SUCCESS = 0, SIM_RESULTS(SIM_ENUMERATOR) };
#undef SIM_ENUMERATOR

struct Failure {
  Result result = SUCCESS;
  std::string reason;
};

__attribute__((format(printf, 1, 2))) std::string format(const char *pattern, ...);

// Ends the driver call in progress with this result. cuGetErrorString then gives the reason.
template <class... Values>
[[noreturn]] void refuse(Result result, const char *pattern, Values... values) {
  if constexpr (sizeof...(values) == 0) {
    throw Failure{result, pattern};
  } else {
    throw Failure{result, format(pattern, values...)};
  }
}

}  // namespace sim

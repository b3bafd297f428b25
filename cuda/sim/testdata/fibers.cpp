// Printing a double needs a stack that is aligned as the ABI asks.
#include <cstdio>

#include "../native/driver/fiber.h"

namespace {

sim::Fiber host, fiber;
alignas(16) char stack[1 << 17];

void count() {
  for (double value = 0.5;; value++) {
    printf("fiber %g, ", value);
    fiber.switch_to(host);
  }
}

}  // namespace

int main() {
  const auto begin = reinterpret_cast<sim::Address>(stack);
  fiber.prepare({begin, begin + sizeof stack}, count);
  for (int i = 0; i < 3; i++) {
    printf("host %d, ", i);
    host.switch_to(fiber);
  }
}

#pragma once

#include "block.h"

namespace sim {

// What cp.async writes, and ldmatrix reads, at one address.
constexpr int kRowBytes = 16;

// Faults unless the address starts an aligned row within a shared array.
void require_shared_row(const char *instruction, Address address);

// Faults unless the row still holds the garbage that a copy left there as it started.
void require_unwritten(const char *copy, Address row);

}  // namespace sim

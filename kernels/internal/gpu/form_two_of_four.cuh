// Weights with at most two in each run of four, as mma.sp takes them: the twin of form_two_of_four.go.
#pragma once

#include "common.cuh"

// The weights of 128 columns of a product's result and 64 of its terms, padded with zeros. Each lane's
// registers lie ready, so that a tile is copied as it is and read with no bank conflict. A matrix has its
// tiles in order of columns and then of terms.
struct CompressedTile {
  static constexpr int side = 128;
  static constexpr int depth = 64;
  static constexpr int strips = side / 16;

  uint4 values[2][strips][warp_size];  // for each half of the terms
  uint32_t places[strips][warp_size];  // a half's number is its selector
};

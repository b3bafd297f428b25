// Copies a tensor of any type, as rows of `units` units each.
#include "common.cuh"

template <typename Unit>
struct Rows {
  Unit *data;
  long long stride;
};

// If tail_bits is not zero, only that many bits of a row's last unit belong to the tensor.
template <typename Unit>
__device__ __forceinline__ void copy_rows(Rows<Unit> x, Rows<Unit> out, int rows, int units, int tail_bits) {
  for (Cursor<1> at(units); at.row < rows; at.advance()) {
    const Unit *from = x.data + at.row * x.stride + at.col;
    Unit *to = out.data + at.row * out.stride + at.col;
    if (tail_bits == 0 || at.col < units - 1) {
      *to = *from;
      continue;
    }
    for (int i = 0; i < tail_bits / 8; i++) {
      reinterpret_cast<uint8_t *>(to)[i] = reinterpret_cast<const uint8_t *>(from)[i];
    }
  }
}

extern "C" __global__ void __launch_bounds__(256)
    copy_quads(Rows<uint4> x, Rows<uint4> out, int rows, int units, int tail_bits) {
  copy_rows(x, out, rows, units, tail_bits);
}

// For masks, whose rows start only on a word.
extern "C" __global__ void __launch_bounds__(256)
    copy_words(Rows<unsigned> x, Rows<unsigned> out, int rows, int units, int tail_bits) {
  copy_rows(x, out, rows, units, tail_bits);
}

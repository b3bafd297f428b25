// out = add + dropout(x where gate > 0, else 0). A thread takes eight neighbouring columns, so that
// bf16 rows too are moved 16 bytes at a time. It reads them before it writes, so out may be an input.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(256)
    pointwise(Live live, FloatMatrix x, FloatMatrix gate, Dropout dropout, FloatMatrix add, FloatMatrix out) {
  const int rows = live.rows();
  for (Cursor<8> at(x.cols); at.row < rows; at.advance()) {
    float values[8];
    load(x, at.row, at.col, values);
    if (gate.data) {
      apply_gate(gate, at.row, at.col, values);
    }
    dropout.apply(at.row, at.col, values);
    if (add.data) {
      accumulate(add, at.row, at.col, values);
    }
    store(out, at.row, at.col, values);
  }
}

// out = add + dropout(x where gate > 0, else 0). A thread takes four neighbouring columns: with eight,
// each load of float32 would use half of every sector. It reads them before it writes, so out may be an
// input.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(256)
    pointwise(Live live, FloatMatrix x, FloatMatrix gate, Dropout dropout, FloatMatrix add, FloatMatrix out) {
  const int rows = live.rows();
  for (Cursor<4> at(x.cols); at.row < rows; at.advance()) {
    float values[4];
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

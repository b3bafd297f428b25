// One time step of an LSTM, after its products, and its gradient. A thread takes one unit of one
// sequence: a gate starts at any column, so wider loads could be misaligned, and a step has so few
// elements that it needs every thread it can get.
#include "functions.cuh"

enum { input_gate, forget_gate, candidate, output_gate, gate_count };

extern "C" __global__ void __launch_bounds__(256)
    lstm_cell(Live live, const int *first, int offset, FloatMatrix gates, Matrix<float> cell_before,
              Matrix<float> recurrent, FloatMatrix hidden, Matrix<float> cell, FloatMatrix hidden_before,
              FloatMatrix out) {
  const int sequences = live.rows();
  for (Cursor<1> at(cell.cols); at.row < sequences; at.advance()) {
    const int row = first[at.row] + offset;
    const float before = cell.row(at.row)[at.col], previous = hidden.get(at.row, at.col);
    float x[gate_count];
#pragma unroll
    for (int gate = 0; gate < gate_count; gate++) {
      const int col = gate * cell.cols + at.col;
      const float sum = gates.get(row, col) + recurrent.row(at.row)[col];
      x[gate] = gate == candidate ? tanhf(sum) : sigmoid(sum);
    }
#pragma unroll
    for (int gate = 0; gate < gate_count; gate++) {
      gates.set(row, gate * cell.cols + at.col, x[gate]);
    }
    const float after = x[forget_gate] * before + x[input_gate] * x[candidate];
    const float next = x[output_gate] * tanhf(after);
    cell_before.row(row)[at.col] = before;
    hidden_before.set(row, at.col, previous);
    cell.row(at.row)[at.col] = after;
    hidden.set(at.row, at.col, next);
    out.set(row, at.col, next);
  }
}

extern "C" __global__ void __launch_bounds__(256)
    lstm_cell_grad(Live live, const int *first, int offset, FloatMatrix gates, Matrix<float> cell_before,
                   FloatMatrix d_out, FloatMatrix d_hidden, Matrix<float> d_cell, FloatMatrix d_recurrent) {
  const int sequences = live.rows();
  for (Cursor<1> at(d_cell.cols); at.row < sequences; at.advance()) {
    const int row = first[at.row] + offset;
    float x[gate_count];
#pragma unroll
    for (int gate = 0; gate < gate_count; gate++) {
      x[gate] = gates.get(row, gate * d_cell.cols + at.col);
    }
    const float i = x[input_gate], f = x[forget_gate], g = x[candidate], o = x[output_gate];
    const float before = cell_before.row(row)[at.col], squashed = tanhf(f * before + i * g);
    const float dh = d_hidden.get(at.row, at.col) + (d_out.data ? d_out.get(row, at.col) : 0.0f);
    const float dc = d_cell.row(at.row)[at.col] + dh * o * (1.0f - squashed * squashed);
    d_cell.row(at.row)[at.col] = dc * f;
    x[input_gate] = dc * g * i * (1.0f - i);
    x[forget_gate] = dc * before * f * (1.0f - f);
    x[candidate] = dc * i * (1.0f - g * g);
    x[output_gate] = dh * squashed * o * (1.0f - o);
#pragma unroll
    for (int gate = 0; gate < gate_count; gate++) {
      gates.set(row, gate * d_cell.cols + at.col, x[gate]);
      d_recurrent.set(at.row, gate * d_cell.cols + at.col, x[gate]);
    }
  }
}

// One time step of an LSTM, after its products. A task takes whole sequences, a vector of units at a time.
#include "lstm.h"

#include "functions.h"

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, GATES };

static void lstm_cell_rows(const void *arguments, int first, int end) {
  const struct lstm op = *(const struct lstm *)arguments;
  const int width = op.cell.cols;
  for (int sequence = first; sequence < end; sequence++) {
    const int row = op.first[sequence] + op.offset;
    float *gates = row_of(op.gates, row), *hidden = row_of(op.hidden, sequence);
    float *cell = row_of(op.cell, sequence);
    const float *recurrent = row_of(op.recurrent, sequence);
    for (int c = 0, left = width; left > 0; c += LANES, left -= LANES) {
      vec x[GATES];
      UNROLL for (int gate = 0, at = c; gate < GATES; gate++, at += width) {
        const vec sum = load_part(gates + at, left) + load_part(recurrent + at, left);
        x[gate] = gate == CANDIDATE ? tanh_of(sum) : sigmoid_of(sum);
        store_part(gates + at, x[gate], left);
      }
      const vec before = load_part(cell + c, left);
      const vec after = fused(x[FORGET_GATE], before, x[INPUT_GATE] * x[CANDIDATE]);
      const vec out = x[OUTPUT_GATE] * tanh_of(after);
      store_part(row_of(op.cell_before, row) + c, before, left);
      store_part(row_of(op.hidden_before, row) + c, load_part(hidden + c, left), left);
      store_part(cell + c, after, left);
      store_part(hidden + c, out, left);
      store_part(row_of(op.out, row) + c, out, left);
    }
  }
}

KERNEL(lstm_cell) {
  const struct lstm *op = arguments;
  espalier_each_row(run, lstm_cell_rows, op, live_rows(run, op->live, op->cell.rows), op->gates.cols);
}

static void lstm_cell_grad_rows(const void *arguments, int first, int end) {
  const struct lstm op = *(const struct lstm *)arguments;
  const int width = op.cell.cols;
  for (int sequence = first; sequence < end; sequence++) {
    const int row = op.first[sequence] + op.offset;
    float *gates = row_of(op.gates, row), *d_cell = row_of(op.cell, sequence);
    for (int c = 0, left = width; left > 0; c += LANES, left -= LANES) {
      vec x[GATES];
      UNROLL for (int gate = 0, at = c; gate < GATES; gate++, at += width) {
        x[gate] = load_part(gates + at, left);
      }
      const vec i = x[INPUT_GATE], f = x[FORGET_GATE], g = x[CANDIDATE], o = x[OUTPUT_GATE];
      const vec before = load_part(row_of(op.cell_before, row) + c, left);
      const vec squashed = tanh_of(fused(f, before, i * g));
      vec dh = load_part(row_of(op.hidden, sequence) + c, left);
      if (op.out.data) {
        dh += load_part(row_of(op.out, row) + c, left);
      }
      const vec dc = fused(dh * o, 1 - squashed * squashed, load_part(d_cell + c, left));
      store_part(d_cell + c, dc * f, left);
      x[INPUT_GATE] = dc * g * i * (1 - i);
      x[FORGET_GATE] = dc * before * f * (1 - f);
      x[CANDIDATE] = dc * i * (1 - g * g);
      x[OUTPUT_GATE] = dh * squashed * o * (1 - o);
      UNROLL for (int gate = 0, at = c; gate < GATES; gate++, at += width) {
        store_part(gates + at, x[gate], left);
        store_part(row_of(op.recurrent, sequence) + at, x[gate], left);
      }
    }
  }
}

KERNEL(lstm_cell_grad) {
  const struct lstm *op = arguments;
  espalier_each_row(run, lstm_cell_grad_rows, op, live_rows(run, op->live, op->cell.rows), op->gates.cols);
}

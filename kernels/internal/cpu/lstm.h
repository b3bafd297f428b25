// The arguments of an LSTM's time step and of its gradient.
#ifndef ESPALIER_LSTM_H
#define ESPALIER_LSTM_H

#include "runtime.h"

struct lstm {
  struct live live;
  const int32_t *first;
  int32_t offset;
  struct matrix gates, cell_before, hidden_before;
  struct matrix recurrent, hidden, cell, out;  // for the gradient, DRecurrent, DHidden, DCell and DOut
};
extern const struct kernel espalier_lstm_cell, espalier_lstm_cell_grad;

#endif

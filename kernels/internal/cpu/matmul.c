// The three products of a layer, each handed to the kernel that suits it.
#include "product.h"

static void multiply(const struct run *run, const struct product *p) {
  if (p->rows == 0 || p->depth == 0) {
    return;
  }
  run->account->flops = 2.0 * p->rows * p->cols * p->depth;
  if (p->b_transposed && p->rows <= THIN_ROWS) {
    run->account->variant = "thin";
    FAMILY(espalier_thin)(run, p);
    return;
  }
  product_function *dense = FAMILY(espalier_dense);
#ifdef USE_AVX512
  if (run->machine.pairing != PAIRING_NONE) {
    dense = run->machine.pairing == PAIRING_NATIVE ? espalier_dense_native : espalier_dense_emulated;
  }
#endif
  run->account->variant = "dense";
  dense(run, p);
}

KERNEL(pack) {
  (void)run;
  (void)arguments;
}

KERNEL(matmul) {
  const struct matmul *op = arguments;
  struct product p = {
      .rows = live_rows(run, op->live, op->x.rows),
      .cols = op->y.cols,
      .depth = op->x.cols,
      .a = op->x,
      .b = op->w.values,
      .b_mask = op->w.mask,
      .b_transposed = true,
      .epilogue = {.bias = op->bias,
                   .relu = op->relu,
                   .dropout = op->dropout,
                   .residual = op->residual,
                   .out = op->y},
  };
  multiply(run, &p);
}

KERNEL(matmul_input_grad) {
  const struct matmul_input_grad *op = arguments;
  struct product p = {
      .rows = live_rows(run, op->live, op->dy.rows),
      .cols = op->dx.cols,
      .depth = op->dy.cols,
      .a = op->dy,
      .b = op->w.values,
      .b_mask = op->w.mask,
      .epilogue = {.gate = op->gate, .accumulate = op->accumulate, .out = op->dx},
  };
  multiply(run, &p);
}

KERNEL(matmul_weight_grad) {
  const struct matmul_weight_grad *op = arguments;
  struct product p = {
      .rows = op->dw.rows,
      .cols = op->dw.cols,
      .depth = live_rows(run, op->live, op->dy.rows),
      .a = op->dy,
      .a_transposed = true,
      .a_sums = op->d_bias,
      .b = op->x,
      .slices = op->sliced ? run->scratch : NULL,
      .epilogue = {.accumulate = true, .mask = op->whole ? (struct matrix){0} : op->w.mask, .out = op->dw},
  };
  multiply(run, &p);
}

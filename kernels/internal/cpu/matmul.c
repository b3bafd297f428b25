// The three products of a layer, each handed to the kernel that suits it.
#include "packed.h"

#ifdef USE_AVX512
#define PAIRINGS(name) {FAMILY(name), name##_native, name##_emulated}
#else
#define PAIRINGS(name) {FAMILY(name), FAMILY(name), FAMILY(name)}
#endif

struct variant {
  const char *name;
  product_function *with[3];  // each enum pairing
};

static const struct variant dense_variant = {"dense", PAIRINGS(espalier_dense)};
static const struct variant sparse_variant = {"sparse", PAIRINGS(espalier_sparse)};
static const struct variant sampled_variant = {"sparse", PAIRINGS(espalier_sampled)};
static const struct variant thin_variant = {
    "thin", {FAMILY(espalier_thin), FAMILY(espalier_thin), FAMILY(espalier_thin)}};

static bool is_sparse(const struct packed *packed, enum form form, float limit) {
  return packed && packed->forms > (int)form && packed->cost <= limit;
}

static void multiply(const struct run *run, const struct variant *variant, const struct product *p) {
  if (p->rows > 0 && p->depth > 0) {
    run->account->flops = 2.0 * p->rows * p->cols * p->depth;
    run->account->variant = variant->name;
    variant->with[run->machine.pairing](run, p);
  }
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
      .packed = op->w.packed,
      .b_transposed = true,
      .epilogue = {.bias = op->bias,
                   .relu = op->relu,
                   .dropout = op->dropout,
                   .residual = op->residual,
                   .out = op->y},
  };
  const struct variant *dense = p.rows <= THIN_ROWS && p.depth <= THIN_DEPTH ? &thin_variant : &dense_variant;
  multiply(run, is_sparse(p.packed, BY_ROWS, crossover(&run->machine, p.rows)) ? &sparse_variant : dense, &p);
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
      .packed = op->w.packed,
      .epilogue = {.gate = op->gate, .accumulate = op->accumulate, .out = op->dx},
  };
  multiply(
      run,
      is_sparse(p.packed, BY_COLUMNS, crossover(&run->machine, p.rows)) ? &sparse_variant : &dense_variant,
      &p);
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
      .packed = op->whole ? NULL : op->w.packed,
      .epilogue = {.accumulate = true, .mask = op->whole ? (struct matrix){0} : op->w.mask, .out = op->dw},
  };
  p.epilogue.starts = is_compact(op->w.starts) ? op->w.starts : NULL;
  const bool sparse = is_sparse(p.packed, BY_ROWS, sampled_crossover(&run->machine, p.depth));
  p.slices = sparse || op->sliced ? run->scratch : NULL;
  multiply(run, sparse ? &sampled_variant : &dense_variant, &p);
}

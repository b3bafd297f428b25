// The three products of a layer, each handed to the kernel that suits it.
#include "packed.h"
#include "quantized.h"

struct variant {
  const char *name;
  product_function *with[3];  // each enum pairing
};

static const struct variant dense_variant = {"dense", PAIRINGS(espalier_dense)};
static const struct variant sparse_variant = {"sparse", PAIRINGS(espalier_sparse)};
static const struct variant sampled_variant = {"sparse", PAIRINGS(espalier_sampled)};

static bool is_sparse(const struct packed *packed, enum form form, float limit) {
  return packed && packed->forms > (int)form && packed->cost <= limit;
}

static void multiply(const struct run *run, const struct variant *variant, const struct product *p) {
  if (p->rows > 0 && p->depth > 0) {
    run->account->flops += 2.0 * p->rows * p->cols * p->depth;
    run->account->variant = variant->name;
    variant->with[run->machine.pairing](run, p);
  }
}

// Makes w the product's B.
static void take_weights(struct product *p, const struct weights *w) {
  if (is_plain(w)) {
    p->b = w->values;
    p->b_mask = w->mask;
  } else {
    p->stored = w;
  }
  p->packed = w->packed;
}

static struct product forward_product(const struct run *run, const struct matmul *op,
                                      const struct weights *w) {
  struct product p = {
      .rows = live_rows(run, op->live, op->x.rows),
      .cols = op->y.cols,
      .depth = op->x.cols,
      .a = op->x,
      .b_transposed = true,
      .epilogue = {.bias = op->bias,
                   .relu = op->relu,
                   .dropout = op->dropout,
                   .residual = op->residual,
                   .out = op->y},
  };
  take_weights(&p, w);
  return p;
}

// For a row or two, the thin kernel reads kept weights of 16 bits faster than the sparse one reads its form.
static float forward_crossover(const struct run *run, const struct product *p) {
  const bool halves = p->stored && p->stored->element != ELEMENT_FLOAT32;
  return halves && p->rows <= 2 ? 0.1f : crossover(&run->machine, p->rows);
}

static void multiply_all(const struct run *run, const char *name, products_function *function,
                         const struct product *products, int count) {
  if (count > 0 && products->rows > 0) {
    for (int i = 0; i < count; i++) {
      run->account->flops += 2.0 * products[i].rows * products[i].cols * products[i].depth;
    }
    run->account->variant = name;
    function(run, products, count);
  }
}

KERNEL(matmul) {
  struct weights weights[MOST_JOINED], *w = weights;
  struct product thin[MOST_JOINED], quantized[MOST_JOINED];
  int thin_count = 0, quantized_count = 0;
  for (const struct matmul *op = arguments; op; op = op->next, w++) {
    *w = simplified(op->w);
    const struct product p = forward_product(run, op, w);
    if (w->element == ELEMENT_INT8) {
      quantized[quantized_count++] = p;
    } else if (is_sparse(p.packed, BY_ROWS, forward_crossover(run, &p))) {
      multiply(run, &sparse_variant, &p);
    } else if (p.rows <= THIN_ROWS && p.depth <= THIN_DEPTH) {
      thin[thin_count++] = p;
    } else {
      multiply(run, &dense_variant, &p);
    }
  }
  multiply_all(run, "thin", FAMILY(espalier_thin), thin, thin_count);
  multiply_all(run, "int8", quantized_kernel(&run->machine), quantized, quantized_count);
}

KERNEL(matmul_input_grad) {
  const struct matmul_input_grad *op = arguments;
  struct product p = {
      .rows = live_rows(run, op->live, op->dy.rows),
      .cols = op->dx.cols,
      .depth = op->dy.cols,
      .a = op->dy,
      .epilogue = {.gate = op->gate, .accumulate = op->accumulate, .out = op->dx},
  };
  const struct weights w = simplified(op->w);
  take_weights(&p, &w);
  multiply(
      run,
      is_sparse(p.packed, BY_COLUMNS, crossover(&run->machine, p.rows)) ? &sparse_variant : &dense_variant,
      &p);
}

KERNEL(matmul_weight_grad) {
  const struct matmul_weight_grad *op = arguments;
  const struct weights dw = simplified(op->dw);
  struct product p = {
      .rows = dw.values.rows,
      .cols = dw.values.cols,
      .depth = live_rows(run, op->live, op->dy.rows),
      .a = op->dy,
      .a_transposed = true,
      .a_sums = op->d_bias,
      .b = op->x,
      .packed = dw.packed,
      .epilogue = {.accumulate = true, .mask = dw.mask, .out = dw.values, .starts = dw.starts},
  };
  const bool sparse = is_sparse(p.packed, BY_ROWS, sampled_crossover(&run->machine, p.depth));
  p.slices = sparse || op->sliced ? run->scratch : NULL;
  multiply(run, sparse ? &sampled_variant : &dense_variant, &p);
}

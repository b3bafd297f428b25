// What every kernel is given: views of memory, the thread pool, and the program that calls it.
#ifndef ESPALIER_RUNTIME_H
#define ESPALIER_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A view of a tensor. One that was left out has no data.
struct matrix {
  void *data;
  int64_t stride;  // in 32-bit words
  int32_t rows, cols;
};

struct live {
  const int32_t *count;  // NULL if every row is live
  int64_t skip;
};

struct dropout {
  const uint32_t *keys;  // NULL if nothing is dropped
  uint32_t site, threshold;
  float scale;
};

// Some rows of one matrix of a list, as one task. The task may leave a figure here.
struct piece {
  int32_t part, first, end;
  int64_t count;
  double sum;
};

struct pieces {
  struct piece *items;
  int32_t count;
};

// Each thread has this much memory of its own, for packed panels and histograms.
enum { WORKSPACE_BYTES = 2 << 20 };

struct worker {
  void *space;
  int64_t holds;  // lets a task tell the thread's next what is in space; -1 when a job starts
};

struct pool;
typedef void task_function(const void *job, int task, struct worker *worker);

// Returns NULL, with errno set, if the system refuses. spaces has WORKSPACE_BYTES for each thread.
struct pool *espalier_pool_open(int threads, void *spaces);
void espalier_pool_close(struct pool *pool);

// The families of kernels. A processor has either AVX2 or NEON, so they share a place.
enum family { FAMILY_PORTABLE, FAMILY_AVX2, FAMILY_NEON = FAMILY_AVX2, FAMILY_AVX512, FAMILIES };

// How dense products multiply: in float32, or in pairs of bf16 with or without the instruction.
enum pairing { PAIRING_NONE, PAIRING_NATIVE, PAIRING_EMULATED };

struct machine {
  struct pool *pool;
  char *spaces;
  int threads;
  enum family family;
  enum pairing pairing;
  bool bf16;        // round the operands of products
  bool byte_dots;   // the processor has the dot products of bytes.h
  bool fast_loads;  // it loads two vectors of any width in a cycle, from 48 KiB, which sets the sparse
                    // kernels' pace
};

// What a call did, for profiles.
struct account {
  const char *variant;
  int64_t nanoseconds;
  double flops, live_share;
};

struct run {
  struct machine machine;
  void *scratch;
  struct account *account;
};

typedef void kernel_function(const struct run *run, const void *arguments);

// A kernel in each family.
struct kernel {
  kernel_function *in[FAMILIES];
};

struct call {
  const struct kernel *kernel;
  const void *arguments;
  bool denormals;  // keep them; otherwise they count as zero, since they are very slow
  struct account account;
};

void espalier_run(struct machine machine, void *scratch, struct call *calls, int count, bool timed);

// Runs tasks 0 to count - 1, in any order, on any threads, and returns when all have ended.
void espalier_parallel(const struct run *run, task_function *function, const void *job, int count);

// Sets how this thread treats denormals, and returns how it did before.
bool espalier_keep_denormals(bool keep);

static inline int smaller(int64_t a, int64_t b) {
  return (int)(a < b ? a : b);
}

static inline int larger(int64_t a, int64_t b) {
  return (int)(a > b ? a : b);
}

static inline int divide_up(int64_t a, int64_t b) {
  return (int)((a + b - 1) / b);
}

static inline int round_up(int a, int unit) {
  return divide_up(a, unit) * unit;
}

static inline float *row_of(struct matrix m, int64_t row) {
  return (float *)m.data + row * m.stride;
}

// A row of a mask, or NULL if there is no mask.
static inline uint32_t *bits_of(struct matrix mask, int64_t row) {
  return mask.data ? (uint32_t *)mask.data + row * mask.stride : NULL;
}

static inline int live_rows(const struct run *run, struct live live, int capacity) {
  int rows = live.count ? smaller(larger(*live.count - live.skip, 0), capacity) : capacity;
  run->account->live_share = (double)rows / capacity;
  return rows;
}

typedef void rows_function(const void *arguments, int first, int end);

// Shares rows among the threads, in runs long enough to be worth handing out.
void espalier_each_row(const struct run *run, rows_function *function, const void *arguments, int rows,
                       int64_t cols);

#endif

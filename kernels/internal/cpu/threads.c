// The thread pool. Each thread starts on its own run of a job's tasks, so that it meets the same rows
// from op to op, and then takes from the far end of the others'. A job ends when its tasks have, not
// when every thread has looked in, so a thread that the system has set aside delays nobody unless it
// holds a task.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "runtime.h"

// A waiting thread spins for about as long as a task takes, and then sleeps. It never yields: on a
// crowded machine that would give away a whole time slice for each op.
enum { SPIN_NANOSECONDS = 150000 };

struct thread {
  _Alignas(128) _Atomic uint64_t tasks;  // the first in the low half, the end in the high half
  _Alignas(128) struct worker worker;
  uint64_t job;  // the job that worker.holds speaks of
  struct pool *pool;
  pthread_t handle;
};

// A number that threads can wait on.
struct event {
  _Alignas(128) _Atomic uint64_t value;
  _Atomic int sleepers;
  pthread_mutex_t lock;
  pthread_cond_t changed;
};

struct pool {
  struct event started, ended;  // counts of jobs
  _Alignas(128) _Atomic int unfinished;
  _Alignas(128) task_function *function;
  const void *job;
  uint64_t jobs;
  bool denormals;
  _Atomic bool closing;
  int count, running;
  struct thread threads[];
};

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

bool espalier_keep_denormals(bool keep) {
  bool kept = true;
#if defined(__x86_64__)
  const unsigned flush = 0x8040;  // MXCSR: flush to zero, and denormals are zero
  unsigned control = __builtin_ia32_stmxcsr();
  kept = !(control & flush);
  if (kept != keep) {
    __builtin_ia32_ldmxcsr(keep ? control & ~flush : control | flush);
  }
#else
  (void)keep;  // Other processors take denormals at full speed.
#endif
  return kept;
}

static void announce(struct event *event) {
  atomic_fetch_add(&event->value, 1);
  if (atomic_load(&event->sleepers) > 0) {
    pthread_mutex_lock(&event->lock);
    pthread_mutex_unlock(&event->lock);
    pthread_cond_broadcast(&event->changed);
  }
}

static void await_change(struct event *event, uint64_t seen) {
  for (int64_t start = now(); now() - start < SPIN_NANOSECONDS;) {
    for (int i = 0; i < 8; i++) {
      if (atomic_load(&event->value) != seen) {
        return;
      }
      relax();
    }
  }
  pthread_mutex_lock(&event->lock);
  atomic_fetch_add(&event->sleepers, 1);
  while (atomic_load(&event->value) == seen) {
    pthread_cond_wait(&event->changed, &event->lock);
  }
  atomic_fetch_sub(&event->sleepers, 1);
  pthread_mutex_unlock(&event->lock);
}

// Takes the first or the last of a thread's tasks, or returns -1.
static int claim(struct thread *owner, bool front) {
  uint64_t tasks = atomic_load(&owner->tasks);
  for (;;) {
    uint32_t first = (uint32_t)tasks, end = (uint32_t)(tasks >> 32);
    if (first == end) {
      return -1;
    }
    if (atomic_compare_exchange_weak(&owner->tasks, &tasks,
                                     front ? tasks + 1 : tasks - (UINT64_C(1) << 32))) {
      return (int)(front ? first : end - 1);
    }
  }
}

// The job is read only after a claim, which keeps it from ending until the task is reported done.
static void work(struct pool *pool, struct thread *self) {
  int index = (int)(self - pool->threads), done = 0;
  for (int step = 0; step < pool->count; step++) {
    struct thread *owner = &pool->threads[(index + step) % pool->count];
    for (int task; (task = claim(owner, step == 0)) >= 0; done++) {
      if (self->job != pool->jobs) {
        self->job = pool->jobs;
        self->worker.holds = -1;
        espalier_keep_denormals(pool->denormals);
      }
      pool->function(pool->job, task, &self->worker);
    }
  }
  if (done > 0 && atomic_fetch_sub(&pool->unfinished, done) == done) {
    announce(&pool->ended);
  }
}

static void *serve(void *argument) {
  struct thread *self = argument;
  struct pool *pool = self->pool;
  for (;;) {
    uint64_t seen = atomic_load(&pool->started.value);
    if (atomic_load(&pool->closing)) {
      return NULL;
    }
    work(pool, self);
    await_change(&pool->started, seen);
  }
}

void espalier_parallel(const struct run *run, task_function *function, const void *job, int count) {
  struct pool *pool = run->machine.pool;
  if (count <= 1 || pool->count == 1) {
    struct worker *worker = &pool->threads[0].worker;
    worker->holds = -1;
    for (int task = 0; task < count; task++) {
      function(job, task, worker);
    }
    return;
  }
  pool->function = function;
  pool->job = job;
  pool->jobs++;
  uint64_t ended = atomic_load(&pool->ended.value);
  atomic_store(&pool->unfinished, count);
  for (int i = 0; i < pool->count; i++) {
    uint64_t first = divide_up((int64_t)count * i, pool->count);
    uint64_t end = divide_up((int64_t)count * (i + 1), pool->count);
    atomic_store_explicit(&pool->threads[i].tasks, first | end << 32, memory_order_release);
  }
  announce(&pool->started);
  work(pool, &pool->threads[0]);
  await_change(&pool->ended, ended);
}

struct rows_job {
  rows_function *function;
  const void *arguments;
  int rows, each;
};

static void rows_task(const void *argument, int task, struct worker *worker) {
  (void)worker;
  const struct rows_job *job = argument;
  job->function(job->arguments, task * job->each, smaller((int64_t)(task + 1) * job->each, job->rows));
}

void espalier_each_row(const struct run *run, rows_function *function, const void *arguments, int rows,
                       int64_t cols) {
  struct rows_job job = {function, arguments, rows, divide_up(16384, cols)};
  espalier_parallel(run, rows_task, &job, divide_up(rows, job.each));
}

void espalier_run(struct machine machine, void *scratch, struct call *calls, int count, bool timed) {
  bool before = espalier_keep_denormals(true);
  for (struct call *call = calls; call < calls + count; call++) {
    struct run run = {machine, scratch, &call->account};
    call->account = (struct account){.live_share = 1};
    machine.pool->denormals = call->denormals;
    espalier_keep_denormals(call->denormals);
    int64_t start = timed ? now() : 0;
    call->kernel->in[machine.family](&run, call->arguments);
    call->account.nanoseconds = timed ? now() - start : 0;
  }
  espalier_keep_denormals(before);
}

struct pool *espalier_pool_open(int threads, void *spaces) {
  size_t bytes = sizeof(struct pool) + threads * sizeof(struct thread);
  struct pool *pool = aligned_alloc(_Alignof(struct pool), bytes);
  if (!pool) {
    return NULL;
  }
  memset(pool, 0, bytes);
  pool->count = threads;
  struct event *events[] = {&pool->started, &pool->ended};
  for (int i = 0; i < 2; i++) {
    pthread_mutex_init(&events[i]->lock, NULL);
    pthread_cond_init(&events[i]->changed, NULL);
  }
  for (int i = 0; i < threads; i++) {
    pool->threads[i].pool = pool;
    pool->threads[i].worker.space = (char *)spaces + (size_t)i * WORKSPACE_BYTES;
  }

  // Signals from outside are for Go's threads. Those of a fault stay open, so that Go reports it.
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  sigdelset(&blocked, SIGBUS);
  sigdelset(&blocked, SIGILL);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1 << 20);
  int failure = 0;
  for (int i = 1; i < threads && !failure; i++) {  // The caller is thread 0.
    failure = pthread_create(&pool->threads[i].handle, &attributes, serve, &pool->threads[i]);
    pool->running += !failure;
  }
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failure) {
    espalier_pool_close(pool);
    errno = failure;
    return NULL;
  }
  return pool;
}

void espalier_pool_close(struct pool *pool) {
  atomic_store(&pool->closing, true);
  announce(&pool->started);
  for (int i = 1; i <= pool->running; i++) {
    pthread_join(pool->threads[i].handle, NULL);
  }
  struct event *events[] = {&pool->started, &pool->ended};
  for (int i = 0; i < 2; i++) {
    pthread_mutex_destroy(&events[i]->lock);
    pthread_cond_destroy(&events[i]->changed);
  }
  free(pool);
}

// Applies masks to parameters, and counts their bits.
#include "sweep.cuh"

// A run that is all kept is not touched, and one that is all pruned is not read.
extern "C" __global__ void __launch_bounds__(sweep_threads) apply_mask(const List<Swept> list) {
  sweep(list, [](const Run &run) {
    const auto apply = [&](float *form) {
      if (!form || run.kept == 0xFu) {
        return;
      }
      float values[4] = {};
      if (run.kept) {
        run.read(form, values);
        apply_bits(run.kept, values);
      }
      run.write(form, values);
    };
    apply(run.parameter.values);
    apply(run.parameter.grad);
    apply(run.parameter.mean);
    apply(run.parameter.variance);
  });
}

// Adds to counts that start at zero. A thread takes a word at a time.
extern "C" __global__ void __launch_bounds__(sweep_threads)
    count_mask(const List<Mask> list, uint64_t *counts) {
  __shared__ uint64_t shared[sweep_threads / warp_size];
  const Place place = list.find(blockIdx.x);
  const Mask mask = list.items[place.item];
  uint64_t count = 0;
  Cursor<32> at(mask.cols, place.block * sweep_threads + threadIdx.x, place.blocks * sweep_threads);
  for (; at.row < mask.rows; at.advance()) {
    count += __popc(mask.row(at.row)[at.col / 32]);
  }
  count = block_reduce(count, Plus{}, shared);
  if (threadIdx.x == 0) {
    atomicAdd(counts + list.first_item + place.item, count);
  }
}

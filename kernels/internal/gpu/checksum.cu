// Hashes the words of a list of tensors. Integer sums do not depend on their order.
#include "sweep.cuh"

// Adds to a sum that starts at zero. A thread takes a word at a time.
extern "C" __global__ void __launch_bounds__(sweep_threads)
    checksum(const List<Matrix<unsigned>> list, uint64_t *total) {
  __shared__ uint64_t shared[sweep_threads / warp_size];
  const Place place = list.find(blockIdx.x);
  const Matrix<unsigned> words = list.items[place.item];
  const unsigned tensor_key = mix(list.first_item + place.item + 1);
  uint64_t sum = 0;
  Cursor<1> at(words.cols, place.block * sweep_threads + threadIdx.x, place.blocks * sweep_threads);
  for (; at.row < words.rows; at.advance()) {
    const unsigned key = mix(tensor_key + static_cast<unsigned>(at.row));
    sum += mix(words.row(at.row)[at.col] ^ mix(key + at.col * random_step));
  }
  sum = block_reduce(sum, Plus{}, shared);
  if (threadIdx.x == 0) {
    atomicAdd(total, sum);
  }
}

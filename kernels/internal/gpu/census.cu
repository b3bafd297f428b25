// Sums up each 64×64 tile of each mask in one record, from which the host chooses the matrix's form.
#include "common.cuh"
#include "list.cuh"

constexpr int census_tile = 64;
constexpr int census_warps = 8;
// Above the count of pruned weights, a record says that no run of four has more than two kept.
constexpr unsigned two_of_four_along_rows = 1u << 14;
constexpr unsigned two_of_four_along_cols = 1u << 15;

struct Surveyed {
  Mask mask;
  uint16_t *records;
};

// The bits at which three or four of the words are set.
__device__ __forceinline__ unsigned crowded(unsigned a, unsigned b, unsigned c, unsigned d) {
  return (a & b & (c | d)) | (c & d & (a | b));
}

// A warp takes a tile, and a lane one word in each of four neighbouring rows.
extern "C" __global__ void __launch_bounds__(census_warps *warp_size) census(const List<Surveyed> list) {
  const Place place = list.find(blockIdx.x);
  const Surveyed item = list.items[place.item];
  const int lane = threadIdx.x % warp_size;
  const int across = (item.mask.cols + census_tile - 1) / census_tile;
  const long long tile = static_cast<long long>(place.block) * census_warps + threadIdx.x / warp_size;
  const long long row = tile / across * census_tile + lane / 2 * 4;
  const int col = tile % across * census_tile + lane % 2 * 32;

  unsigned words[4];
  unsigned pruned = 0;
  unsigned in_rows = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    const bool inside = row + i < item.mask.rows && col < item.mask.cols;
    words[i] = inside ? item.mask.bits(row + i, col) : 0;
    pruned += inside ? min(item.mask.cols - col, 32) - __popc(words[i]) : 0;
    in_rows |= crowded(words[i], words[i] >> 1, words[i] >> 2, words[i] >> 3) & 0x11111111u;
  }
  const unsigned in_cols = crowded(words[0], words[1], words[2], words[3]);
  unsigned record = warp_reduce(pruned, Plus{});
  record |= __any_sync(all_lanes, in_rows != 0) ? 0 : two_of_four_along_rows;
  record |= __any_sync(all_lanes, in_cols != 0) ? 0 : two_of_four_along_cols;
  if (lane == 0 && row < item.mask.rows) {
    item.records[tile] = record;
  }
}

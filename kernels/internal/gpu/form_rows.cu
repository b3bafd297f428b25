// Lists the kept weights of masks. A warp writes a segment, and a lane takes 32 of its bits.
#include "form_rows.cuh"
#include "list.cuh"

constexpr int index_warps = 8;

struct Indexed {
  Mask mask;
  int *table;
  int transposed;  // the terms are the mask's rows
  int unused;

  __device__ __forceinline__ unsigned bits(int row, int col) const {
    return row < mask.rows && col < mask.cols ? mask.bits(row, col) : 0;
  }
};

// Where a segment's entries lie depends on timing, but their order does not, and so neither does any sum's.
extern "C" __global__ void __launch_bounds__(index_warps *warp_size) index_rows(const List<Indexed> list) {
  const Place place = list.find(blockIdx.x);
  const Indexed item = list.items[place.item];
  const SegmentTable table(item.table, item.transposed ? item.mask.cols : item.mask.rows,
                           item.transposed ? item.mask.rows : item.mask.cols);
  const long long segment = static_cast<long long>(place.block) * index_warps + threadIdx.x / warp_size;
  if (segment >= table.count()) {
    return;
  }
  const int lane = threadIdx.x % warp_size;
  const int side = segment / table.deep * segment_side;
  const int term = segment % table.deep * segment_depth;
  unsigned bits = item.transposed ? (item.bits(term + 2 * lane, side) & 0xFFFF) |
                                        item.bits(term + 2 * lane + 1, side) << 16
                                  : item.bits(side + lane / 2, term + lane % 2 * 32);

  int through = __popc(bits);  // the entries of the lanes up to this one
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const int earlier = __shfl_up_sync(all_lanes, through, distance);
    through += lane >= distance ? earlier : 0;
  }
  int start = 0;
  if (lane == warp_size - 1) {
    start = atomicAdd(&table.header->count, through);
    table.header[1 + segment] = Segment{start, through};
  }
  uint16_t *entry = table.entries() + __shfl_sync(all_lanes, start, warp_size - 1) + through - __popc(bits);
  for (; bits; bits &= bits - 1) {
    const int bit = __ffs(bits) - 1;
    *entry++ = item.transposed ? bit % 16 * segment_depth + 2 * lane + bit / 16 : 32 * lane + bit;
  }
}

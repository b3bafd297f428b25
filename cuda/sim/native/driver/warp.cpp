// What a warp does together: shuffles, votes and the matrix instructions.
#include <cstring>

#include "access.h"
#include "traffic.h"

namespace sim {
namespace {

void run_shuffle(Warp &warp, unsigned lanes) {
  for_each_lane(lanes, [&](unsigned lane) {
    Thread &thread = warp.lanes[lane];
    thread.result = lanes >> thread.source & 1 ? warp.lanes[thread.source].value : kGarbage;
  });
}

void run_match(Warp &warp, unsigned lanes) {
  for (unsigned left = lanes; left;) {
    const uint64_t value = warp.lanes[__builtin_ctz(left)].value;
    unsigned equal = 0;
    for_each_lane(left, [&](unsigned lane) { equal |= unsigned{warp.lanes[lane].value == value} << lane; });
    for_each_lane(equal, [&](unsigned lane) { warp.lanes[lane].result = equal; });
    left &= ~equal;
  }
}

template <Vote Kind>
void run_reduction(Warp &warp, unsigned lanes) {
  int64_t result = Kind == Vote::kMin ? INT64_MAX : Kind == Vote::kMax ? INT64_MIN : 0;
  for_each_lane(lanes, [&](unsigned lane) {
    const auto value = static_cast<int64_t>(warp.lanes[lane].value);
    if constexpr (Kind == Vote::kBallot) {
      result |= int64_t{value != 0} << lane;
    } else if constexpr (Kind == Vote::kAdd) {
      result += value;
    } else {
      result = Kind == Vote::kMin ? std::min(result, value) : std::max(result, value);
    }
  });
  for_each_lane(lanes, [&](unsigned lane) { warp.lanes[lane].result = result; });
}

void require_whole_warp(const char *instruction, unsigned lanes) {
  if (lanes != ~0u) {
    fault(LAUNCH_FAILED, format("leaves %s to the lanes %#x, and it needs all 32", instruction, lanes));
  }
}

template <unsigned Matrices, bool Transposed>
void run_ldmatrix(Warp &warp, unsigned lanes) {
  require_whole_warp("ldmatrix", lanes);
  uint16_t rows[Matrices][8][8];
  for (unsigned lane = 0; lane < 8 * Matrices; lane++) {
    memcpy(rows[lane / 8][lane % 8], warp.lanes[lane].inputs[0], kRowBytes);
  }
  for (unsigned lane = 0; lane < kLanes; lane++) {
    const unsigned group = lane / 4, pair = lane % 4 * 2;
    auto *out = static_cast<uint32_t *>(warp.lanes[lane].output);
    for (unsigned i = 0; i < Matrices; i++) {
      out[i] = Transposed ? rows[i][pair][group] | uint32_t{rows[i][pair + 1][group]} << 16
                          : rows[i][group][pair] | uint32_t{rows[i][group][pair + 1]} << 16;
    }
  }
}

// Eight columns at once.
using Row = float __attribute__((vector_size(32)));
using RowOfPairs = uint32_t __attribute__((vector_size(32)));

void run_mma(Warp &warp, unsigned lanes) {
  require_whole_warp("mma.sync", lanes);
  // These hold pairs of terms: 2k in the low half of element k, and 2k + 1 in the high half.
  uint32_t a[16][8];
  alignas(RowOfPairs) uint32_t b[8][8];
  for (unsigned lane = 0; lane < kLanes; lane++) {
    const unsigned group = lane / 4, pair = lane % 4;
    const auto *a_fragment = static_cast<const uint32_t *>(warp.lanes[lane].inputs[0]);
    const auto *b_fragment = static_cast<const uint32_t *>(warp.lanes[lane].inputs[1]);
    a[group][pair] = a_fragment[0];
    a[group + 8][pair] = a_fragment[1];
    a[group][pair + 4] = a_fragment[2];
    a[group + 8][pair + 4] = a_fragment[3];
    b[pair][group] = b_fragment[0];
    b[pair + 4][group] = b_fragment[1];
  }
  // The hardware's order of addition is not documented.
  constexpr uint32_t kHigh = 0xffff0000;
  Row product[16];
  for (unsigned row = 0; row < 16; row++) {
    Row even = {}, odd = {};
#pragma GCC unroll 8
    for (unsigned k = 0; k < 8; k++) {
      const RowOfPairs left = RowOfPairs{} + a[row][k], right = __builtin_bit_cast(RowOfPairs, b[k]);
      even += reinterpret_cast<Row>(left << 16) * reinterpret_cast<Row>(right << 16);
      odd += reinterpret_cast<Row>(left & kHigh) * reinterpret_cast<Row>(right & kHigh);
    }
    product[row] = even + odd;
  }
  for (unsigned lane = 0; lane < kLanes; lane++) {
    const unsigned group = lane / 4, column = lane % 4 * 2;
    auto *c = static_cast<float *>(warp.lanes[lane].output);
    c[0] += product[group][column];
    c[1] += product[group][column + 1];
    c[2] += product[group + 8][column];
    c[3] += product[group + 8][column + 1];
  }
}

constexpr Collective kSyncWarp{"__syncwarp", [](Warp &, unsigned) {}};
constexpr Collective kShuffle{"a shuffle", run_shuffle};
constexpr Collective kMma{"mma.sync", run_mma};

// In the order of Vote.
constexpr Collective kVotes[] = {
    {"a ballot", run_reduction<Vote::kBallot>},       {"__match_any_sync", run_match},
    {"__reduce_add_sync", run_reduction<Vote::kAdd>}, {"__reduce_min_sync", run_reduction<Vote::kMin>},
    {"__reduce_max_sync", run_reduction<Vote::kMax>},
};

constexpr Collective kLoads[2][2] = {
    {{"ldmatrix.x2", run_ldmatrix<2, false>}, {"ldmatrix.x2.trans", run_ldmatrix<2, true>}},
    {{"ldmatrix.x4", run_ldmatrix<4, false>}, {"ldmatrix.x4.trans", run_ldmatrix<4, true>}},
};

}  // namespace
}  // namespace sim

using namespace sim;

void sim_sync_warp(unsigned mask) {
  meet(kSyncWarp, mask);
}

unsigned long long sim_shuffle(unsigned mask, unsigned long long value, unsigned source) {
  running->value = value;
  running->source = source;
  meet(kShuffle, mask);
  return running->result;
}

long long sim_vote(Vote vote, unsigned mask, long long value) {
  running->value = value;
  meet(kVotes[static_cast<int>(vote)], mask);
  return running->result;
}

void sim_ldmatrix(unsigned *out, const void *row, int matrices, bool transposed) {
  if (static_cast<int>(running->lane) < 8 * matrices) {
    require_shared_row("ldmatrix", reinterpret_cast<Address>(row));
    if (counting_traffic()) {
      note_access(Route::kMatrixLoad, reinterpret_cast<Address>(row), kRowBytes, __builtin_return_address(0));
    }
  }
  running->inputs[0] = row;
  running->output = out;
  meet(kLoads[matrices == 4][transposed], ~0u);
}

void sim_mma(float *c, const unsigned *a, const unsigned *b) {
  running->inputs[0] = a;
  running->inputs[1] = b;
  running->output = c;
  meet(kMma, ~0u);
}

// What a warp does together: shuffles, votes and the matrix instructions.
#include <cstring>

#include "access.h"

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

void unpack(uint32_t pair, float &low, float &high) {
  low = __builtin_bit_cast(float, pair << 16);
  high = __builtin_bit_cast(float, pair & 0xffff0000);
}

void run_mma(Warp &warp, unsigned lanes) {
  require_whole_warp("mma.sync", lanes);
  float a[16][16], b[16][8];
  for (unsigned lane = 0; lane < kLanes; lane++) {
    const unsigned group = lane / 4, pair = lane % 4 * 2;
    const auto *a_fragment = static_cast<const uint32_t *>(warp.lanes[lane].inputs[0]);
    const auto *b_fragment = static_cast<const uint32_t *>(warp.lanes[lane].inputs[1]);
    for (unsigned i = 0; i < 4; i++) {
      float *at = &a[group + i % 2 * 8][pair + i / 2 * 8];
      unpack(a_fragment[i], at[0], at[1]);
    }
    for (unsigned i = 0; i < 2; i++) {
      unpack(b_fragment[i], b[pair + i * 8][group], b[pair + i * 8 + 1][group]);
    }
  }
  // The hardware's order of addition is not documented.
  float product[16][8] = {};
  for (unsigned k = 0; k < 16; k++) {
    for (unsigned row = 0; row < 16; row++) {
      for (unsigned column = 0; column < 8; column++) {
        product[row][column] += a[row][k] * b[k][column];
      }
    }
  }
  for (unsigned lane = 0; lane < kLanes; lane++) {
    auto *c = static_cast<float *>(warp.lanes[lane].output);
    for (unsigned i = 0; i < 4; i++) {
      c[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
    }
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

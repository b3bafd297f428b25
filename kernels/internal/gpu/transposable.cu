// Marks the best pattern with two in each row and column of every 4×4 block. A thread takes a block, and
// eight neighbours make up the words of four rows.
#include "score.cuh"

// The ith of the six ways to take two of four columns, as bits.
__device__ constexpr unsigned column_pair(int i) {
  return 0xCA9653u >> 4 * i & 0xF;
}

// The sum of the two scores that a pair takes. Unrolled, each of a row's six is worked out once.
__device__ __forceinline__ float pair_sum(const float (&scores)[4], unsigned pair) {
  return __fadd_rn(scores[pair & 1 ? 0 : pair & 2 ? 1 : 2], scores[pair & 8 ? 3 : pair & 4 ? 2 : 1]);
}

// `kept` and the result have four bits for each row.
__device__ __forceinline__ unsigned best_pattern(const float (&scores)[4][4], unsigned kept) {
  unsigned best = 0;
  uint64_t best_key = 0;
#pragma unroll
  for (int i = 0; i < 6 * 6 * 6; i++) {
    // The last row takes the columns that have only one so far.
    const unsigned a = column_pair(i / 36), b = column_pair(i / 6 % 6), c = column_pair(i % 6), d = a ^ b ^ c;
    if ((a | b | c) == 0xF && (a & b & c) == 0) {
      const unsigned pattern = kept & (a | b << 4 | c << 8 | d << 12);
      const float upper = __fadd_rn(pair_sum(scores[0], a), pair_sum(scores[1], b));
      const float sum = __fadd_rn(__fadd_rn(upper, pair_sum(scores[2], c)), pair_sum(scores[3], d));
      const uint64_t key = static_cast<uint64_t>(__popc(pattern)) << 32 | order_key(sum);
      best = key > best_key ? pattern : best;
      best_key = max(key, best_key);
    }
  }
  return best;
}

extern "C" __global__ void __launch_bounds__(256) transposable(Scoring scoring, Scored matrix, Mask out) {
  const Scorer scorer(scoring, matrix);
  const unsigned warps = blockDim.x / warp_size;
  Cursor<4 * warp_size> at(matrix.cols, blockIdx.x * warps + threadIdx.x / warp_size, gridDim.x * warps);
  for (; at.row < matrix.rows / 4; at.advance()) {
    const int top = 4 * at.row;
    const int col = at.col + threadIdx.x % warp_size * 4;
    float scores[4][4] = {};
    unsigned kept = 0;
    if (col < matrix.cols) {
#pragma unroll
      for (int i = 0; i < 4; i++) {
        const unsigned bits = matrix.word(top + i, col) >> col % 32 & 0xF;
#pragma unroll
        for (int j = 0; j < 4; j++) {
          scores[i][j] = scorer.at(matrix, top + i, col + j);
        }
        apply_bits(bits, scores[i]);
        kept |= bits << 4 * i;
      }
    }
    const unsigned best = best_pattern(scores, kept);
#pragma unroll
    for (int i = 0; i < 4; i++) {
      const unsigned word = warp_reduce<8>((best >> 4 * i & 0xF) << col % 32, Plus{});
      if (col % 32 == 0 && col < matrix.cols) {
        out.row(top + i)[col / 32] = word;
      }
    }
  }
}

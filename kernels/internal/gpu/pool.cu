// Between weights and the blocks in which they are pruned.
#include "score.cuh"

// Sums the scores of each block. The contract fixes the order of the sum, so one lane takes a whole block,
// and a warp the 32 blocks of one word of `alive`. Asking for only four resident blocks keeps the assembler
// from spilling to fit more.
extern "C" __global__ void __launch_bounds__(256, 4)
    pool(Scoring scoring, Scored matrix, int block_rows, int block_cols, bool squares, Matrix<float> sums,
         Mask alive) {
  const Scorer scorer(scoring, matrix);
  const int lane = threadIdx.x % warp_size;
  for (auto at = word_per_warp(sums.cols); at.row < sums.rows; at.advance()) {
    const int across = at.col + lane;
    bool any_kept = false;
    if (across < sums.cols) {
      double sum = 0.0;
      const int first_row = static_cast<int>(at.row) * block_rows;
      for (int row = first_row; row < first_row + block_rows; row++) {
#pragma unroll 4
        for (int col = across * block_cols; col < (across + 1) * block_cols; col++) {
          const bool kept = matrix.word(row, col) >> (col & 31) & 1;
          const float score = scorer.at(matrix, row, col);
          const double term = kept ? score : 0.0f;
          // The square of a float is exact in a double, so it does not matter whether this is fused.
          sum += squares ? term * term : term;
          any_kept |= kept;
        }
      }
      sums.row(at.row)[across] = static_cast<float>(sum);
    }
    const unsigned word = __ballot_sync(all_lanes, any_kept);
    if (lane == 0) {
      alive.row(at.row)[at.col / 32] = word;
    }
  }
}

// Clears the blocks that are not alive. A thread takes a word of the mask, and each block that meets it.
extern "C" __global__ void __launch_bounds__(256)
    spread(Mask alive, int block_rows, int block_cols, Mask mask) {
  for (Cursor<32> at(mask.cols); at.row < mask.rows; at.advance()) {
    const int down = static_cast<int>(at.row) / block_rows;
    const int width = min(mask.cols - at.col, 32);
    unsigned kept = 0;
    for (int bit = 0, across = at.col / block_cols; bit < width; across++) {
      const int end = min((across + 1) * block_cols - at.col, width);
      if (alive.kept(down, across)) {
        kept |= low_bits(end - bit) << bit;
      }
      bit = end;
    }
    mask.row(at.row)[at.col / 32] &= kept;
  }
}

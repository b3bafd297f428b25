// Marks the n best kept weights in each run of m columns. A warp takes a mask word and a lane one weight,
// which meets the others of its run by shuffles and counts those that beat it.
#include "score.cuh"

extern "C" __global__ void __launch_bounds__(256)
    leaders(Scoring scoring, Scored matrix, int n, int m, Mask out) {
  const Scorer scorer(scoring, matrix);
  const int lane = threadIdx.x % warp_size;
  for (auto at = word_per_warp(matrix.cols); at.row < matrix.rows; at.advance()) {
    // Zero is below every key, and stands for a weight that is pruned.
    const bool kept = matrix.word(at.row, at.col) >> lane & 1;
    const unsigned key = kept ? order_key(scorer.at(matrix, at.row, at.col + lane)) : 0;
    int ahead = 0;
    for (int distance = 1; distance < m; distance++) {
      const unsigned rival = __shfl_xor_sync(all_lanes, key, distance);
      ahead += rival > key || (rival == key && (lane ^ distance) > lane);
    }
    const unsigned word = __ballot_sync(all_lanes, kept && ahead < n);
    if (lane == 0) {
      out.row(at.row)[at.col / 32] = word;
    }
  }
}

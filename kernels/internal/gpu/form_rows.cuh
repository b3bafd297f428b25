// Compressed rows, cut into segments: the twin of form_rows.go.
#pragma once

#include "common.cuh"

// A segment lists the kept weights for 16 columns of a product's result and 64 of its terms. An entry is
// 64·column + term, counted within the segment. Values stay in the dense copy, so an update has nothing to
// do here.
constexpr int segment_side = 16;
constexpr int segment_depth = 64;

struct alignas(8) Segment {
  int start, count;
};

// The table of one product: a Segment that counts the entries handed out, the segments in order of columns
// and then of terms, and the entries.
struct SegmentTable {
  Segment *header;
  int across, deep;

  __device__ __forceinline__ SegmentTable(const int *table, int side, int depth)
      : header(reinterpret_cast<Segment *>(const_cast<int *>(table))),
        across((side + segment_side - 1) / segment_side),
        deep((depth + segment_depth - 1) / segment_depth) {}

  __device__ __forceinline__ long long count() const { return static_cast<long long>(across) * deep; }
  __device__ __forceinline__ uint16_t *entries() const {
    return reinterpret_cast<uint16_t *>(header + 1 + count());
  }

  // The segment at a column and a term. One outside the matrix is empty.
  __device__ __forceinline__ Segment at(int col, int term) const {
    const long long i = col / segment_side;
    const int j = term / segment_depth;
    return i < across && j < deep ? header[1 + i * deep + j] : Segment{0, 0};
  }
};

// A warp copies 32 rows and 16 columns of an operand to shared memory, as floats and transposed, so that a
// column's rows lie side by side. Eight lanes fill the banks, and four read whole sectors. Rows from row_end
// on become zeros; what lands in columns outside the operand is never used.
template <typename T, int Stride>
__device__ __forceinline__ void stage_transposed(const Matrix<T> &operand, int row, int row_end, int col,
                                                 float (*to)[Stride], int to_row) {
  const int down = threadIdx.x % 8 * 4;
  const int along = threadIdx.x % warp_size / 8 * 4;
  const Matrix<T> columns = {operand.data + (col + along < operand.cols ? col + along : 0), 0, 4,
                             operand.stride, 0};
  float values[4][4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    load(columns, min(row + down + i, row_end - 1), 0, values[i]);
  }
#pragma unroll
  for (int j = 0; j < 4; j++) {
    float column[4] = {values[0][j], values[1][j], values[2][j], values[3][j]};
    zero_from(row_end - row - down, column);
    *reinterpret_cast<float4 *>(&to[along + j][to_row + down]) =
        make_float4(column[0], column[1], column[2], column[3]);
  }
}

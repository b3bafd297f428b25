// Moves a range of a matrix's rows between the dense layout and the compact one. They pass through
// scratch, in compact form, since blocks would overwrite what others have yet to read.
#include "common.cuh"

struct Rows {
  Matrix<float> matrix;
  Mask mask;
  const long long *starts;
  float *scratch;
  int first, end;
};

// From the dense rows into scratch, or with undo the other way. A warp takes a row, a word at a time.
extern "C" __global__ void __launch_bounds__(256) compact_rows(const Rows rows, int undo) {
  const int lane = threadIdx.x % warp_size;
  const long long row = rows.first + blockIdx.x * (blockDim.x / warp_size) + threadIdx.x / warp_size;
  if (rows.starts[0] < 0 || row >= rows.end) {
    return;
  }
  float *kept = rows.scratch + (rows.starts[row] - rows.starts[rows.first]);
  float *dense = rows.matrix.row(row);
  const unsigned *words = rows.mask.row(row);
#pragma unroll 4
  for (int col = lane; col < rows.matrix.cols; col += warp_size) {
    const unsigned word = words[col / warp_size];
    const bool set = word >> lane & 1;
    float *place = kept + __popc(word & ((1u << lane) - 1));
    if (undo) {
      dense[col] = set ? *place : 0.0f;
    } else if (set) {
      *place = dense[col];
    }
    kept += __popc(word);
  }
}

// From scratch to the rows' place in the compact layout, or with undo the other way.
extern "C" __global__ void __launch_bounds__(256) compact_copy(const Rows rows, int undo) {
  if (rows.starts[0] < 0) {
    return;
  }
  float *place = rows.matrix.data + rows.starts[rows.first];
  const float *from = undo ? place : rows.scratch;
  float *to = undo ? rows.scratch : place;
  const long long count = rows.starts[rows.end] - rows.starts[rows.first];
  for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    to[i] = from[i];
  }
}

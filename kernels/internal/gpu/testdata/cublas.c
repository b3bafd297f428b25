// A stand-in for cuBLAS on the simulator: cublasGemmEx as its manual defines it, by columns, in float32.
#include <stdint.h>
#include <stdlib.h>

int cuMemcpyDtoHAsync_v2(void *to, uintptr_t from, size_t bytes, void *stream);
int cuMemcpyHtoDAsync_v2(uintptr_t to, const void *from, size_t bytes, void *stream);
int cuStreamSynchronize(void *stream);

enum { INVALID_VALUE = 7, EXECUTION_FAILED = 13, CUDA_R_32F = 0, COMPUTE_32F = 68, GEMM_DEFAULT = -1 };

int cublasCreate_v2(void ***handle) {
  *handle = calloc(1, sizeof(void *));
  return 0;
}

int cublasSetStream_v2(void **handle, void *stream) {
  *handle = stream;
  return 0;
}

int cublasDestroy_v2(void **handle) {
  free(handle);
  return 0;
}

int cublasGemmEx(void **handle, int transa, int transb, int m, int n, int k, const float *alpha, uintptr_t A,
                 int Atype, int lda, uintptr_t B, int Btype, int ldb, const float *beta, uintptr_t C,
                 int Ctype, int ldc, int computeType, int algo) {
  if ((Atype | Btype | Ctype) != CUDA_R_32F || computeType != COMPUTE_32F || algo != GEMM_DEFAULT ||
      lda < (transa ? k : m) || ldb < (transb ? n : k) || ldc < m) {
    return INVALID_VALUE;
  }
  float a[lda * (transa ? m : k)], b[ldb * (transb ? k : n)], c[ldc * n];
  void *stream = *handle;
  if (cuMemcpyDtoHAsync_v2(a, A, sizeof a, stream) || cuMemcpyDtoHAsync_v2(b, B, sizeof b, stream) ||
      cuMemcpyDtoHAsync_v2(c, C, sizeof c, stream) || cuStreamSynchronize(stream)) {
    return EXECUTION_FAILED;
  }
  for (int col = 0; col < n; col++) {
    for (int row = 0; row < m; row++) {
      float sum = 0;
      for (int i = 0; i < k; i++) {
        sum += a[transa ? i + row * lda : row + i * lda] * b[transb ? col + i * ldb : i + col * ldb];
      }
      c[row + col * ldc] = *alpha * sum + *beta * c[row + col * ldc];
    }
  }
  return cuMemcpyHtoDAsync_v2(C, c, sizeof c, stream) || cuStreamSynchronize(stream) ? EXECUTION_FAILED : 0;
}

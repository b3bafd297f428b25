// Misuses the driver in ways that package cuda rules out. It is built with the toolkit's own header, so it
// also holds the stand-in's numbers and signatures to NVIDIA's. It prints each check that fails.
#include <cuda.h>
#include <pthread.h>

#include "expect.h"

static void *allocate_on_another_thread(void *unused) {
  CUdeviceptr pointer;
  EXPECT(cuMemAlloc(&pointer, 1), CUDA_ERROR_INVALID_CONTEXT);
  return unused;
}

static void race_the_default_stream(CUstream stream, CUdeviceptr data) {
  char one = 1, two = 2, seen = 0;
  OK(cuMemcpyHtoDAsync(data, &one, 1, stream));
  OK(cuMemcpyHtoD(data, &two, 1));
  OK(cuMemsetD8(data, 3, 1));
  OK(cuMemcpyDtoHAsync(&seen, data, 1, stream));
  EXPECT(seen, 1);
  OK(cuMemcpyDtoH(&seen, data, 1));
  EXPECT(seen, 3);
}

static void misuse_handles(CUstream stream, CUdeviceptr data) {
  CUevent event;
  CUmodule module;
  float milliseconds;
  OK(cuEventCreate(&event, CU_EVENT_DEFAULT));
  OK(cuEventRecord(event, stream));
  EXPECT(cuEventElapsedTime(&milliseconds, event, event), CUDA_ERROR_NOT_READY);
  OK(cuEventDestroy(event));
  EXPECT(cuEventRecord(event, stream), CUDA_ERROR_INVALID_HANDLE);
  EXPECT(cuModuleLoadData(&module, "not a cubin"), CUDA_ERROR_INVALID_IMAGE);

  CUgraph graph;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
  EXPECT(cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  OK(cuMemsetD8(data, 4, 1));
  OK(cuCtxSynchronize());
  char seen = 0;
  OK(cuMemcpyDtoHAsync(&seen, data, 1, stream));
  EXPECT(seen, 4);

  CUcontext other;
  OK(cuDevicePrimaryCtxRetain(&other, 1));
  OK(cuCtxSetCurrent(other));
  EXPECT(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
  OK(cuDevicePrimaryCtxRelease(1));
  EXPECT(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

int main(void) {
  CUcontext context;
  CUdeviceptr data;
  CUstream stream;
  pthread_t thread;
  EXPECT(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_NOT_INITIALIZED);
  OK(cuInit(0));
  EXPECT(cuDevicePrimaryCtxRetain(&context, 2), CUDA_ERROR_INVALID_DEVICE);
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
  OK(pthread_create(&thread, NULL, allocate_on_another_thread, NULL));
  OK(pthread_join(thread, NULL));

  // The test makes the first allocation fail, and gives the device 1000 bytes.
  EXPECT(cuMemAlloc(&data, 1), CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT(cuMemAlloc(&data, 1001), CUDA_ERROR_OUT_OF_MEMORY);
  OK(cuMemAlloc(&data, 1000));
  OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  race_the_default_stream(stream, data);
  misuse_handles(stream, data);

  OK(cuCtxSetCurrent(context));
  OK(cuMemsetD8Async(data, 0, 1, stream));
  OK(cuMemFree(data));
  EXPECT(cuMemFree(data), CUDA_ERROR_INVALID_VALUE);
  EXPECT(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_VALUE);
  return failures > 0;
}

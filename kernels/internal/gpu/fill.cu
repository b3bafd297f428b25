// Sets `words` words from a 16-byte boundary on, four to a store.
extern "C" __global__ void __launch_bounds__(256) fill(unsigned *out, long long words, unsigned word) {
  const long long thread = blockIdx.x * blockDim.x + threadIdx.x;
  const long long quads = words / 4;
  for (long long i = thread; i < quads; i += gridDim.x * blockDim.x) {
    reinterpret_cast<uint4 *>(out)[i] = make_uint4(word, word, word, word);
  }
  if (thread < words % 4) {
    out[4 * quads + thread] = word;
  }
}

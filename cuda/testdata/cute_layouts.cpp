// Prints, as JSON, where CuTe puts the operands of wgmma. It runs on the host.
#include <cstdio>
#include <cute/tensor.hpp>
// These need the one above.
#include <cute/atom/mma_traits_sm90_gmma.hpp>
#include <cute/atom/mma_traits_sm90_gmma_sparse.hpp>

using namespace cute;

template <class Entry>
void print_table(const char *name, int rows, int cols, Entry entry) {
  printf("\"%s\": [", name);
  for (int i = 0; i < rows * cols; i++) {
    printf("%s%d", i ? "," : "", static_cast<int>(entry(i / cols, i % cols)));
  }
  printf("]");
}

// The descriptor's start is left out: on the host CuTe has no shared address, and says so on standard output.
template <SM90::GMMA::Major Major, class Layout>
void print_tile(const char *name, Layout layout) {
  alignas(1024) static bfloat16_t memory[128 * 64];
  const auto tile = make_tensor(make_smem_ptr(memory), layout);
  const uint64_t descriptor =
      SM90::GMMA::make_gmma_desc<Major>(local_tile(tile, Shape<_128, _16>{}, make_coord(0, 0)));
  printf("@\"%s\": {\"Descriptor\": %llu, ", name, static_cast<unsigned long long>(descriptor));
  print_table("Indices", size<0>(tile), size<1>(tile),
              [&](int side, int term) { return &tile(side, term) - memory; });
  printf("},\n");
}

int main() {
  using namespace SM90::GMMA;
  print_tile<Major::K>("Deep", tile_to_shape(Layout_K_SW128_Atom<bfloat16_t>{}, Shape<_128, _64>{}));
  print_tile<Major::MN>(
      "Wide", tile_to_shape(Layout_MN_SW128_Atom<bfloat16_t>{}, Shape<_128, _64>{}, Step<_2, _1>{}));
  using Sparse = MMA_Traits<SPARSE::GMMA_64x128x32_F32BF16BF16_RS<Major::K, Major::K>>;
  using Dense = MMA_Traits<MMA_64x128x16_F32BF16BF16_SS<Major::K, Major::K>>;
  static_assert(is_same_v<Sparse::CLayout, Dense::CLayout>);
  printf("@");
  print_table("Sums", 128, 64, Dense::CLayout{});
  printf(",");
  print_table("Runs", 128, 16, Sparse::ALayout{});
  printf(",");
  print_table("Places", 128, 32, Sparse::ELayout{});
  printf("\n");
}

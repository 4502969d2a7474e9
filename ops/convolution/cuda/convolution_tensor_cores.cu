// Convolution in float16 and bfloat16, summed in float32. Each of a block's four warps takes a quarter of the
// tile. See Note [Fragments].

#include "implicit_gemm.cuh"

namespace tenon::cuda::convolution {
namespace {

// 16 outer indices by 16 of depth. That is a fragment of A, or two of B: registers 0 and 2, and 1 and 3.
template <class Tile>
__device__ void load_square(uint32_t (&to)[4], const typename Tile::Stored* tile, unsigned outer,
                            unsigned depth) {
  outer += threadIdx.x / 8 % 2 * 8;
  depth += threadIdx.x / 16 % 2 * 8;
  (Tile::kTransposed ? depth : outer) += threadIdx.x % 8;
  load_fragments<Tile::kTransposed>(to, tile + Tile::offset(outer, depth));
}

template <class Left, class Right>
class FragmentSums {
  using Stored = typename Left::Stored;
  static constexpr unsigned kSquaresDown = Left::kExtent / 2 / 16;
  static constexpr unsigned kSquaresAcross = Right::kExtent / 2 / 16;

 public:
  static constexpr unsigned kRows = 2 * kSquaresDown;
  static constexpr unsigned kColumns = 4 * kSquaresAcross;
  static constexpr unsigned kRun = 2;

  __device__ static unsigned row(unsigned i) { return first_row() + i * 8 + threadIdx.x % kWarp / 4; }
  __device__ static unsigned column(unsigned j) {
    return first_column() + j / 2 * 8 + threadIdx.x % 4 * 2 + j % 2;
  }
  __device__ float at(unsigned i, unsigned j) const { return sums_[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  __device__ void add(const Stored* left, const Stored* right) {
    TENON_UNROLLED
    for (unsigned depth = 0; depth < Left::kDepth; depth += 16) {
      uint32_t b[kSquaresAcross][4];
      TENON_UNROLLED
      for (unsigned j = 0; j < kSquaresAcross; ++j)
        load_square<Right>(b[j], right, first_column() + 16 * j, depth);
      TENON_UNROLLED
      for (unsigned i = 0; i < kSquaresDown; ++i) {
        uint32_t a[4];
        load_square<Left>(a, left, first_row() + 16 * i, depth);
        TENON_UNROLLED
        for (unsigned j = 0; j < 2 * kSquaresAcross; ++j)
          multiply_fragments<Stored>(sums_[i][j], a, b[j / 2][j % 2], b[j / 2][j % 2 + 2]);
      }
    }
  }

 private:
  __device__ static unsigned first_row() { return threadIdx.x / kWarp / 2 * (Left::kExtent / 2); }
  __device__ static unsigned first_column() { return threadIdx.x / kWarp % 2 * (Right::kExtent / 2); }

  float sums_[kSquaresDown][2 * kSquaresAcross][4] = {};
};

template <class Stored>
void launch_in(const Product& job) {
  if (tile_columns(job) == 32) return launch_tiles<FragmentSums, Stored, 32>(job);
  if (tile_columns(job) == 64) return launch_tiles<FragmentSums, Stored, 64>(job);
  launch_tiles<FragmentSums, Stored, 128>(job);
}

}  // namespace

void launch_on_tensor_cores(const Product& job) {
  job.dtype == kFloat16 ? launch_in<__half>(job) : launch_in<__nv_bfloat16>(job);
}

}  // namespace tenon::cuda::convolution

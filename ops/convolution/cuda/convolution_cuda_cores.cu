// Convolution in float32 and float64. The threads of a block stand 16 by 8, and each keeps 8 rows by 4 or 8
// columns in registers.

#include "implicit_gemm.cuh"

namespace tenon::cuda::convolution {
namespace {

// One thread's rows or columns of a tile that kSharers threads divide. It always reads whole chunks, and its
// neighbour the next chunk or line.
template <class Tile, unsigned kSharers>
struct Share {
  using T = typename Tile::Stored;
  static constexpr unsigned kChunk = Tile::kChunk;
  static constexpr unsigned kCount = Tile::kExtent / kSharers;
  static constexpr unsigned kRun = Tile::kTransposed ? kChunk : 1;

  __device__ static unsigned index(unsigned sharer, unsigned i) {
    return (i / kRun * kSharers + sharer) * kRun + i % kRun;
  }

  __device__ Share(const T* tile, unsigned sharer, unsigned first_depth) {
    TENON_UNROLLED
    for (unsigned i = 0; i < kCount; ++i) {
      const unsigned first = i / kRun * kRun;
      const auto chunk = *reinterpret_cast<const Items<T, kChunk>*>(
          tile + Tile::offset(index(sharer, first), first_depth + i % kRun));
      TENON_UNROLLED
      for (unsigned k = 0; k < kChunk; ++k)
        (Tile::kTransposed ? values[first + k][i % kRun] : values[i][k]) = chunk.at[k];
    }
  }

  T values[kCount][kChunk];
};

template <class Left, class Right>
class RegisterSums {
  using T = typename Left::Stored;
  static constexpr unsigned kAcross = 8;
  using Rows = Share<Left, kThreads / kAcross>;
  using Columns = Share<Right, kAcross>;

 public:
  static constexpr unsigned kRows = Rows::kCount;
  static constexpr unsigned kColumns = Columns::kCount;
  static constexpr unsigned kRun = Columns::kRun;

  __device__ static unsigned row(unsigned i) { return Rows::index(threadIdx.x / kAcross, i); }
  __device__ static unsigned column(unsigned j) { return Columns::index(threadIdx.x % kAcross, j); }
  __device__ T at(unsigned i, unsigned j) const { return sums_[i][j]; }

  __device__ void add(const T* left, const T* right) {
    for (unsigned depth = 0; depth < Left::kDepth; depth += Left::kChunk) {
      const Rows a(left, threadIdx.x / kAcross, depth);
      const Columns b(right, threadIdx.x % kAcross, depth);
      TENON_UNROLLED
      for (unsigned k = 0; k < Left::kChunk; ++k) {
        TENON_UNROLLED
        for (unsigned i = 0; i < kRows; ++i) {
          TENON_UNROLLED
          for (unsigned j = 0; j < kColumns; ++j) sums_[i][j] += a.values[i][k] * b.values[j][k];
        }
      }
    }
  }

 private:
  T sums_[kRows][kColumns] = {};
};

}  // namespace

void launch_on_cuda_cores(const Product& job) {
  if (job.dtype == kFloat64) return launch_tiles<RegisterSums, double, 32>(job);
  if (tile_columns(job) == 32) return launch_tiles<RegisterSums, float, 32>(job);
  launch_tiles<RegisterSums, float, 64>(job);
}

}  // namespace tenon::cuda::convolution

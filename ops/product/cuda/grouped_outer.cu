// The weight gradients of many small experts in one launch, for 16-bit floats. cuBLAS's grouped product
// launches a kernel for each expert in this case, since the length of their sums is no multiple of 8.

#include "ops/attention/cuda/attention_tiles.cuh"
#include "ops/moe/cuda/launchers.h"

namespace tenon::cuda {
namespace {

// A block computes a square of one expert's result, and each of its warps 16 rows of that.
constexpr int kSide = 128;
constexpr int kThreads = kSide / kWarpRows * kWarp;

template <class Stored>
__global__ void __launch_bounds__(kThreads, 2) grouped_outer(const __grid_constant__ GroupedOuter job) {
  using Rows = Tile<Stored, kSide>;
  const auto across = static_cast<unsigned>(blocks_for(job.right.width, kSide));
  const auto down = static_cast<unsigned>(blocks_for(job.left.width, kSide));
  const int64_t expert = blockIdx.x / across / down;
  const int first_row = static_cast<int>(blockIdx.x / across % down) * kSide;
  const int first_column = static_cast<int>(blockIdx.x % across) * kSide;
  const auto part_of = [](Matrix matrix, int64_t begin, int64_t end, int column) {
    return Head<Stored>(
        {matrix.array, end - begin, std::min<int64_t>(matrix.width - column, kSide), matrix.step},
        begin * matrix.step + column);
  };
  const Head<Stored> left = part_of(job.left, job.offsets[expert], job.offsets[expert + 1], first_row);
  const Head<Stored> right = part_of(job.right, job.offsets[expert], job.offsets[expert + 1], first_column);
  const auto tile = [](int stage, int which) {
    return Rows{static_cast<Stored*>(dynamic_shared()) + (2 * stage + which) * Rows::kElements};
  };
  const auto start = [&](int first, int stage) {
    tile(stage, 0).template start_loading<kThreads>(left, first);
    tile(stage, 1).template start_loading<kThreads>(right, first);
  };
  const int own_row = static_cast<int>(threadIdx.x / kWarp) * kWarpRows;
  Patch<kSide> sums;
  stream_tiles<Rows::kRows>(0, left.rows, start, [&](int /*first*/, int stage) {
    const int lane = lane_number();
    uint32_t fragments[Rows::kRows / 16][4];
    TENON_UNROLLED
    for (int k = 0; k < Rows::kRows / 16; ++k) {
      load_fragments<true>(fragments[k],
                           tile(stage, 0).at(16 * k + lane / 16 * 8 + lane % 8, own_row + lane / 8 % 2 * 8));
    }
    TENON_UNROLLED
    for (int panel = 0; panel < kSide / kPanelSide; ++panel)
      multiply_panel<Along::Columns, Rows::kRows>(sums.at + size_t{8} * panel, fragments,
                                                  tile(stage, 1).panel(panel), true);
  });
  const Matrix out{job.out, job.left.width, job.right.width, job.right.width};
  part_of(out, expert * out.rows, (expert + 1) * out.rows, first_column).set(first_row + own_row, sums);
}

}  // namespace

void launch_grouped_outer(const GroupedOuter& job) {
  const int64_t blocks = job.experts * blocks_for(job.left.width, kSide) * blocks_for(job.right.width, kSide);
  launch(job.out.dtype == kFloat16 ? grouped_outer<__half> : grouped_outer<__nv_bfloat16>,
         {blocks, kThreads, 1, Tile<__half, kSide>::kBytesOfFour}, job);
}

}  // namespace tenon::cuda

// A few rows times their weights, with a warp for each output. For the host, this is one plain launch, which
// takes a fraction of the time of a call of cuBLAS.

#include "launchers.h"
#include "ops/toolkit/cuda/rows.cuh"

namespace tenon::cuda {
namespace {

constexpr int kLoadsUnderWay = 4;

template <class Stored>
__global__ void __launch_bounds__(kBlock) multiply_few_rows(const __grid_constant__ FewRowsProduct job) {
  const int64_t output = warp_number();
  if (output >= job.weights.rows) return;
  const int64_t matrix = job.input.matrices[blockIdx.y];
  const auto* inputs = reinterpret_cast<const Chunk*>(Row<Stored>(job.input.rows, blockIdx.y).data);
  const auto* weights =
      reinterpret_cast<const Chunk*>(Row<Stored>(job.weights, output).data + matrix * job.matrix_step);
  const int64_t chunks = job.weights.width / Row<Stored>::kChunk;
  float sum = 0;
  for (int64_t first = lane_number(); first < chunks; first += int64_t{kLoadsUnderWay} * kWarp) {
    Chunk loaded[kLoadsUnderWay][2] = {};
    TENON_UNROLLED
    for (int turn = 0; turn < kLoadsUnderWay; ++turn) {
      const int64_t chunk = first + int64_t{turn} * kWarp;
      if (chunk >= chunks) continue;
      loaded[turn][0] = weights[chunk];
      loaded[turn][1] = inputs[chunk];
    }
    TENON_UNROLLED
    for (const auto& pair : loaded) {
      const auto w = Row<Stored>::values_of(pair[0]);
      const auto x = Row<Stored>::values_of(pair[1]);
      for (int i = 0; i < Row<Stored>::kChunk; ++i) sum += w.at[i] * x.at[i];
    }
  }
  sum = sum_of_lanes(sum);
  if (lane_number() != 0) return;
  if (job.bias.data) sum += load<float>(job.bias, matrix * job.weights.rows + output);
  static_cast<Stored*>(job.out.data)[blockIdx.y * job.weights.rows + output] = converted<Stored>(sum);
}

}  // namespace

void launch_few_rows_product(const FewRowsProduct& job) {
  Grid grid = warps_for(job.weights.rows);
  grid.layers = job.input.rows.rows;
  in_stored_below_double(job.out.dtype,
                         [&]<class Stored>() { launch(multiply_few_rows<Stored>, grid, job); });
}

}  // namespace tenon::cuda

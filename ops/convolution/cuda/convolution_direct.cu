// The parts of convolution that use no tiles: depthwise filters, and the last step of a weight gradient.

#include "launchers.h"
#include "ops/pointwise/formulas.h"
#include "ops/toolkit/cuda/device.cuh"

namespace tenon::cuda::convolution {
namespace {

// Neighbouring threads take neighbouring groups, which is the order of memory.
template <class Stored, class Out>
__global__ void __launch_bounds__(kBlock) multiply_directly(const __grid_constant__ Product job) {
  using T = Widened<Stored>;
  const auto column = static_cast<uint32_t>(thread_number() % job.all_columns());
  const auto first_row = static_cast<uint32_t>(thread_number() / job.all_columns() * kDirectRows);
  if (first_row >= job.rows()) return;
  const uint32_t group = column / job.columns();
  const Stored* left = static_cast<const Stored*>(job.left.data) + group * job.left.group_step;
  const Stored* right = static_cast<const Stored*>(job.right.data) + group * job.right.group_step +
                        job.right.outer[column % job.columns()].offset;
  Place rows[kDirectRows];
  for (uint32_t i = 0; i < kDirectRows; ++i)
    rows[i] = job.left.outer[std::min(first_row + i, job.rows() - 1)];

  T sums[kDirectRows] = {};
  const uint32_t end = std::min(job.depth(), (blockIdx.y + 1) * job.piece_length);
  for (uint32_t k = blockIdx.y * job.piece_length; k < end; ++k) {
    const Place move = job.left.depth[k];
    const T weight = converted<T>(right[job.right.depth[k].offset]);
    for (uint32_t i = 0; i < kDirectRows; ++i) {
      const Place place = rows[i].moved(move);
      sums[i] += (job.is_inside(place) ? converted<T>(left[place.offset]) : 0) * weight;
    }
  }

  const T bias = job.bias ? converted<T>(static_cast<const Stored*>(job.bias)[column]) : 0;
  Out* const out = static_cast<Out*>(job.out) + job.all_columns() * job.rows() * blockIdx.y + column;
  for (uint32_t i = 0; i < kDirectRows; ++i) {
    const T value = job.rectified ? formula::Relu::forward(sums[i] + bias) : sums[i] + bias;
    if (first_row + i < job.rows()) out[job.out_rows[first_row + i].offset] = converted<Out>(value);
  }
}

// A block takes `width` sums side by side, and its threads share out their pieces.
template <class T>
__global__ void __launch_bounds__(kBlock)
    add_pieces(const T* matrices, int64_t pieces, int64_t rows, int64_t columns, Array out, unsigned width) {
  const int64_t element = int64_t{blockIdx.x} * width + threadIdx.x % width;
  const bool exists = element < rows * columns;
  T sum = 0;
  for (int64_t piece = threadIdx.x / width; exists && piece < pieces; piece += kBlock / width)
    sum += matrices[piece * rows * columns + element];
  if (width < kBlock) {
    TENON_SHARED(T, by_thread, kBlock);
    by_thread[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= width) return;
    for (unsigned other = threadIdx.x + width; other < kBlock; other += width) sum += by_thread[other];
  }
  if (exists) store(out, element % columns * rows + element / columns, sum);
}

}  // namespace

void launch_direct(const Product& job) {
  Grid grid = grid_for(blocks_for(job.rows(), kDirectRows) * job.all_columns());
  grid.layers = job.pieces;
  in_stored(job.dtype, [&]<class Stored>() {
    launch(job.pass == Pass::WeightGrad ? multiply_directly<Stored, Widened<Stored>>
                                        : multiply_directly<Stored, Stored>,
           grid, job);
  });
}

void launch_piece_sums(const Product& job, Array weight_grad) {
  const int width = kBlock / power_of_two(job.pieces / 4, 1, kWarp);
  in_stored(job.dtype, [&]<class Stored>() {
    using T = Widened<Stored>;
    launch(add_pieces<T>, {blocks_for(job.rows() * job.all_columns(), width), kBlock},
           static_cast<const T*>(job.out), job.pieces, job.rows(), job.all_columns(), weight_grad, width);
  });
}

}  // namespace tenon::cuda::convolution

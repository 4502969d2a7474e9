// Copies between tensors that are contiguous along different dimensions. A tile goes through shared memory,
// so that neighbouring threads both read and write neighbouring elements.

#include "pointwise.cuh"

namespace tenon::cuda {
namespace {

constexpr int kSide = 64;
constexpr int kLinesAtOnce = kBlock / kSide;

// Columns are contiguous in the output, and rows in the input. `planes` covers the other dimensions.
struct Transposition {
  Walk planes;
  void* out;
  const void* input;
  int64_t rows;
  int64_t columns;
  int64_t out_row_step;
  int64_t input_column_step;
};

template <class Bits>
__global__ void __launch_bounds__(kBlock) transpose(const __grid_constant__ Transposition job) {
  constexpr int kPitch =
      kSide + (sizeof(Bits) < 4 ? 4 / sizeof(Bits) : 1);  // spreads a column over the banks
  TENON_SHARED(Bits, tile, size_t{kSide} * kPitch);
  const auto across = static_cast<unsigned>(blocks_for(job.columns, kSide));
  const auto down = static_cast<unsigned>(blocks_for(job.rows, kSide));
  const int64_t first_column = int64_t{blockIdx.x % across} * kSide;
  const int64_t first_row = int64_t{blockIdx.x / across % down} * kSide;
  const auto columns = static_cast<int>(std::min<int64_t>(job.columns - first_column, kSide));
  const auto rows = static_cast<int>(std::min<int64_t>(job.rows - first_row, kSide));
  const Offsets at = job.planes[blockIdx.x / across / down];
  const int place = static_cast<int>(threadIdx.x % kSide);
  const int first_line = static_cast<int>(threadIdx.x / kSide);

  const Bits* from =
      static_cast<const Bits*>(job.input) + at[1] + first_column * job.input_column_step + first_row;
  TENON_UNROLLED
  for (int turn = 0; turn < kSide / kLinesAtOnce; ++turn) {
    const int column = first_line + turn * kLinesAtOnce;
    tile[column * kPitch + place] =
        column < columns && place < rows ? from[column * job.input_column_step + place] : 0;
  }
  __syncthreads();
  Bits* to = static_cast<Bits*>(job.out) + at[0] + first_row * job.out_row_step + first_column;
  TENON_UNROLLED
  for (int turn = 0; turn < kSide / kLinesAtOnce; ++turn) {
    const int row = first_line + turn * kLinesAtOnce;
    if (row < rows && place < columns) to[row * job.out_row_step + place] = tile[place * kPitch + row];
  }
}

}  // namespace

bool launch_transposition(const Pointwise& job) {
  constexpr int64_t kShortestSide = 8;
  const Walk& walk = job.walk;
  const Array input = job.inputs[0].array;
  if (job.formula != FormulaId::Copy || input.dtype != job.out.dtype || walk.strides[0][0] != 1 ||
      walk.strides[0][1] <= 1 || walk.sizes[0] < kShortestSide)
    return false;
  int along_input = 1;
  while (along_input < walk.rank && walk.strides[along_input][1] != 1) ++along_input;
  if (along_input >= walk.rank || walk.sizes[along_input] < kShortestSide) return false;

  Transposition work{{},
                     job.out.data,
                     input.data,
                     walk.sizes[along_input],
                     walk.sizes[0],
                     walk.strides[along_input][0],
                     walk.strides[0][1]};
  for (int d = 1; d < walk.rank; ++d) {
    if (d != along_input) work.planes.add_outer_dimension(walk.sizes[d], walk.strides[d]);
  }
  const std::array kernels = {transpose<uint8_t>, transpose<uint16_t>, transpose<uint32_t>,
                              transpose<uint64_t>};
  launch(kernels[std::countr_zero(static_cast<unsigned>(element_size(input.dtype)))],
         {work.planes.count * blocks_for(work.rows, kSide) * blocks_for(work.columns, kSide), kBlock}, work);
  return true;
}

}  // namespace tenon::cuda

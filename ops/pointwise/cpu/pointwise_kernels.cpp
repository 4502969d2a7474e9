// The one driver behind every pointwise kernel. It owns strides, broadcasting, dtypes and threads, so that a
// formula's loop only ever sees contiguous values of one type.

#include <algorithm>

#include "core/src/cpu/strided_copy.h"
#include "formula_loops.h"
#include "ops/pointwise/formula_kernels.h"
#include "ops/pointwise/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

using detail::StridedLoop;
using Operands = ArrayRef<const Tensor*>;

constexpr int64_t kTileBytes = 8192;  // of each operand: the buffers stay in L1
constexpr int64_t kLongRun = 64;      // a run this long is worth a call of its own

// A formula's loop with its constants.
struct Loop {
  FormulaLoop function;
  const FormulaParameters& parameters;

  void operator()(void* out, const void* const* inputs, int64_t count, unsigned splats = 0) const {
    function(out, inputs, parameters, count, splats);
  }
};

// Dense tensors of one shape, layout and dtype are simply arrays.
bool are_plain_arrays(const Tensor& out, Operands inputs, Dtype dtype) {
  for (const Tensor* input : inputs) {
    if (input->dtype() != dtype || input->sizes() != out.sizes()) return false;
    const bool both_contiguous = input->is_contiguous() && out.is_contiguous();
    if (!both_contiguous && !detail::same_strides(out.sizes(), out.strides(), input->strides())) return false;
  }
  return out.dtype() == dtype && (out.is_contiguous() || detail::is_dense(out));
}

void run_on_arrays(Loop loop, const Tensor& out, Operands inputs) {
  const auto piece = [&](int64_t begin, int64_t end) {
    const int64_t skipped = begin * out.element_size();
    const void* pointers[3] = {};
    for (size_t i = 0; i < inputs.size(); ++i) pointers[i] = detail::host_bytes(*inputs[i]) + skipped;
    loop(detail::host_bytes(out) + skipped, pointers, end - begin);
  };
  out.numel() <= kTaskElements ? piece(0, out.numel()) : parallel_for(0, out.numel(), kTaskElements, piece);
}

// The general case. The walk's innermost runs are the rows of a matrix, which is cut into tiles. An operand
// that a formula's loop cannot read where it lies goes through a buffer, a tile at a time. Operand 0 is the
// output.
class TiledRun {
 public:
  TiledRun(Loop loop, Dtype dtype, const Tensor& out, Operands inputs)
      : loop_(loop), dtype_(dtype), rows_(walk_of(out, inputs)), run_(rows_.extract(0)) {
    bool transposes = false;
    for (size_t i = 0; i <= inputs.size(); ++i)
      transposes = transposes || (run_.strides[i] > 1 && rows_.run_stride(static_cast<int>(i)) == 1);
    const int64_t tile = kTileBytes / element_size(dtype);
    columns_ = std::min(run_.size, transposes ? std::max(kLongRun, tile / rows_.numel()) : tile);
    strips_ = ceil_div(run_.size, columns_);
    height_ = std::min(tile / columns_, rows_.numel());
    // Where the operands need no buffer of whole rows, a tile can be as tall as its splats allow.
    in_rows_and_splats_ = is_floating_point(dtype) && inputs.size() > 1 && run_.size >= 2 * kLongRun &&
                          is_in_rows_and_splats(out, inputs);
    if (in_rows_and_splats_) {
      columns_ = std::min(run_.size, kTaskElements);
      strips_ = ceil_div(run_.size, columns_);
      height_ = std::min({tile / kSplatLength, kTaskElements / columns_, rows_.numel()});
    }
    add_operand(out);
    for (const Tensor* input : inputs) add_operand(*input);
  }

  void run() const {
    parallel_for(0, ceil_div(rows_.numel(), height_) * strips_, kTaskElements / (height_ * columns_),
                 [this](int64_t begin, int64_t end) { run_tiles(begin, end); });
  }

 private:
  // A Linear operand's tile is one array. An operand that goes ByRows has contiguous rows of the right dtype.
  // A Repeating input is the same in every tile, like a number or a bias for each channel. A Splat
  // input has one value for each row.
  enum class Access : uint8_t { Linear, ByRows, Buffered, Repeating, Splat };

  struct Operand {
    MatrixRef first_rows;
    Access access;
  };

  using Buffers = char[StridedLoop::kMaxOperands][kTileBytes];

  static StridedLoop walk_of(const Tensor& out, Operands inputs) {
    detail::SmallVector<DimVector, StridedLoop::kMaxOperands> strides = {out.strides()};
    for (const Tensor* input : inputs) strides.push_back(detail::broadcast_strides(*input, out.sizes()));
    return {out.sizes(), strides};
  }

  bool is_in_rows_and_splats(const Tensor& out, Operands inputs) const {
    bool fits = out.dtype() == dtype_ && run_.strides[0] == 1;
    bool has_splat = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      has_splat |= run_.strides[i + 1] == 0;
      fits &= run_.strides[i + 1] == 0 || (run_.strides[i + 1] == 1 && inputs[i]->dtype() == dtype_);
    }
    return fits && has_splat;
  }

  void add_operand(const Tensor& tensor) {
    const int index = static_cast<int>(operands_.size());
    const int64_t step = run_.strides[index];
    bool repeats = index > 0 && !in_rows_and_splats_ && (strips_ == 1 || step == 0);
    bool is_linear = height_ == 1 || strips_ == 1;
    int64_t position = run_.size;
    for (const StridedLoop::Dim& dim : rows_.dims()) {
      repeats = repeats && dim.strides[index] == 0;
      is_linear = is_linear && (height_ == 1 || dim.strides[index] == position);
      position *= dim.size;
    }
    const bool is_readable = tensor.dtype() == dtype_ && (step == 1 || run_.size == 1);
    Access access = repeats ? Access::Repeating : Access::Buffered;
    if (is_readable && (is_linear || (columns_ >= kLongRun && !repeats)))
      access = is_linear ? Access::Linear : Access::ByRows;
    if (in_rows_and_splats_ && step == 0) {
      access = Access::Splat;
      splats_ |= 1U << (index - 1);
    }
    goes_by_rows_ = goes_by_rows_ || access == Access::ByRows || access == Access::Splat;
    operands_.push_back(
        {{detail::host_bytes(tensor), tensor.dtype(), rows_.run_stride(index), step}, access});
  }

  void run_tiles(int64_t begin, int64_t end) const {
    alignas(64) Buffers buffers;
    for (size_t i = 0; i < operands_.size(); ++i) {
      if (operands_[i].access == Access::Repeating)
        copy_matrix({buffers[i], dtype_, columns_}, operands_[i].first_rows, height_, columns_);
    }
    if (strips_ == 1) {
      return rows_.for_each_run(begin * height_, std::min(end * height_, rows_.numel()),
                                [&](StridedLoop::Offsets at, int64_t rows) {
                                  for (; rows > 0; rows -= height_) {
                                    run_tile(buffers, at, 0, std::min(rows, height_), columns_);
                                    for (int i = 0; i < StridedLoop::kMaxOperands; ++i)
                                      at[i] += height_ * rows_.run_stride(i);
                                  }
                                });
    }
    int64_t row = begin / strips_ * height_;
    int64_t column = begin % strips_ * columns_;
    for (int64_t tile = begin; tile < end; ++tile) {
      rows_.for_each_run(row, std::min(row + height_, rows_.numel()),
                         [&](const StridedLoop::Offsets& at, int64_t rows) {
                           run_tile(buffers, at, column, rows, std::min(columns_, run_.size - column));
                         });
      column += columns_;
      if (column < run_.size) continue;
      column = 0;
      row += height_;
    }
  }

  void run_tile(Buffers& buffers, const StridedLoop::Offsets& at, int64_t column, int64_t rows,
                int64_t columns) const {
    MatrixRef stored[StridedLoop::kMaxOperands];
    char* pointers[StridedLoop::kMaxOperands] = {};
    int64_t steps[StridedLoop::kMaxOperands] = {};
    for (size_t i = 0; i < operands_.size(); ++i) {
      const auto& [first_rows, access] = operands_[i];
      stored[i] = first_rows.from(0, column);
      stored[i].data += at[i] * element_size(first_rows.dtype);
      const bool in_place = access == Access::Linear || access == Access::ByRows;
      pointers[i] = in_place ? stored[i].data : buffers[i];
      const int64_t width = access == Access::Splat ? kSplatLength : columns;
      steps[i] = (in_place ? first_rows.row_step : width) * element_size(dtype_);
      if ((access == Access::Buffered && i > 0) || access == Access::Splat)
        copy_matrix({buffers[i], dtype_, width}, stored[i], rows, width);
    }
    for (int64_t r = 0; r < (goes_by_rows_ ? rows : 1); ++r) {
      const void* inputs[] = {pointers[1] + r * steps[1], pointers[2] + r * steps[2],
                              pointers[3] + r * steps[3]};
      loop_(pointers[0] + r * steps[0], inputs, goes_by_rows_ ? columns : rows * columns, splats_);
    }
    if (operands_[0].access == Access::Buffered)
      copy_matrix(stored[0], {buffers[0], dtype_, columns}, rows, columns);
  }

  Loop loop_;
  Dtype dtype_;
  StridedLoop rows_;
  StridedLoop::Dim run_;
  int64_t columns_;  // these two, of a tile
  int64_t height_;
  int64_t strips_;  // the tiles across a run
  bool goes_by_rows_ = false;
  bool in_rows_and_splats_;
  unsigned splats_ = 0;
  detail::SmallVector<Operand, StridedLoop::kMaxOperands> operands_;
};

// Out of line, so that a call on small plain arrays does not pay for its frame.
[[gnu::noinline]] void run_in_blocks(Loop loop, Dtype dtype, const Tensor& out, Operands inputs) {
  TiledRun(loop, dtype, out, inputs).run();
}

void apply(FormulaId formula, Dtype dtype, const Tensor& out, Operands inputs,
           const FormulaParameters& parameters) {
  TENON_CHECK(dtype != kInt64 || !divides(formula) || inputs[1]->all().item<bool>(),
              "an integer was divided by 0");
  const auto are_all = [&](Dtype wanted) {
    return out.dtype() == wanted &&
           std::ranges::all_of(inputs, [=](const Tensor* input) { return input->dtype() == wanted; });
  };
  if (are_all(kBool) && formula_loop(formula, kBool)) dtype = kBool;
  if (dtype == kFloat32 && are_all(kBFloat16)) dtype = kBFloat16;
  const Loop loop{formula_loop(formula, dtype), parameters};
  are_plain_arrays(out, inputs, dtype) ? run_on_arrays(loop, out, inputs)
                                       : run_in_blocks(loop, dtype, out, inputs);
}

}  // namespace

void add_pointwise_kernels() { add_formula_kernels(kCPU, apply); }

}  // namespace tenon::cpu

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

constexpr int64_t kBlock = 1024;     // elements converted at a time: the buffers stay in L1
constexpr int64_t kLongRun = 64;     // a run this long is worth a call of its own
constexpr int64_t kWidestBytes = 8;  // of an element

// A formula's loop with its constants.
struct Loop {
  FormulaLoop function;
  const FormulaParameters& parameters;

  void operator()(void* out, const void* const* inputs, int64_t count) const {
    function(out, inputs, parameters, count);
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

// The general case, block by block. Operand 0 is the output.
class BlockedRun {
 public:
  BlockedRun(Loop loop, Dtype dtype, const Tensor& out, Operands inputs)
      : loop_(loop),
        width_(element_size(dtype)),
        walk_(walk_of(out, inputs)),
        single_runs_(walk_.run_length() >= kLongRun) {
    add_operand(out, dtype, detail::converter(out.dtype(), dtype));
    for (const Tensor* input : inputs) add_operand(*input, dtype, detail::converter(dtype, input->dtype()));
  }

  void operator()(int64_t begin, int64_t end) const {
    alignas(64) char buffers[StridedLoop::kMaxOperands][(kBlock + kLongRun) * kWidestBytes];
    void* pointers[StridedLoop::kMaxOperands] = {};
    for (size_t i = 0; i < operands_.size(); ++i) {
      pointers[i] = buffers[i];
      const Operand& operand = operands_[i];
      if (operand.access == Access::Constant) {
        operand.convert(buffers[i], 1, operand.bytes, 0, std::min(kBlock, end - begin));
      }
      const int64_t run = walk_.run_length();
      if (operand.access != Access::Repeating) continue;
      operand.convert(buffers[i], 1, operand.bytes, walk_.run_stride(static_cast<int>(i)), run);
      repeat_start(buffers[i], run * width_, (std::min(kBlock, end - begin) + run) * width_);
    }
    while (begin < end) {
      int64_t count = std::min(kBlock, end - begin);
      if (single_runs_) count = std::min(count, walk_.run_length() - begin % walk_.run_length());
      for (size_t i = 0; i < operands_.size(); ++i) {
        if (operands_[i].access == Access::Repeating)
          pointers[i] = buffers[i] + begin % walk_.run_length() * width_;
      }
      // Where no input is gathered, the block's first element gives every pointer.
      read_block(begin, gathers_ ? count : 1, pointers);
      loop_(pointers[0], pointers + 1, count);
      if (operands_[0].access == Access::Buffered) write_block(begin, count, buffers[0]);
      begin += count;
    }
  }

 private:
  // A Repeating input is the same short run over and over, like a bias for each channel.
  enum class Access : uint8_t { Direct, Buffered, Constant, Repeating };

  struct Operand {
    char* bytes;
    int64_t width;
    detail::ConvertRun convert;
    Access access;
  };

  static StridedLoop walk_of(const Tensor& out, Operands inputs) {
    detail::SmallVector<DimVector, StridedLoop::kMaxOperands> strides = {out.strides()};
    for (const Tensor* input : inputs) strides.push_back(detail::broadcast_strides(*input, out.sizes()));
    return {out.sizes(), strides};
  }

  void add_operand(const Tensor& tensor, Dtype dtype, detail::ConvertRun convert) {
    const int index = static_cast<int>(operands_.size());
    bool constant = index > 0;
    bool repeating = index > 0 && !single_runs_;
    bool linear = true;
    int64_t position = 1;
    for (const StridedLoop::Dim& dim : walk_.dims()) {
      constant = constant && dim.strides[index] == 0;
      repeating = repeating && (position == 1 || dim.strides[index] == 0);
      linear = linear && dim.strides[index] == position;
      position *= dim.size;
    }
    const bool direct = tensor.dtype() == dtype && (linear || (single_runs_ && walk_.run_stride(index) == 1));
    Access access = direct ? Access::Direct : Access::Buffered;
    if (repeating && !direct) access = Access::Repeating;
    if (constant) access = Access::Constant;
    gathers_ = gathers_ || (index > 0 && access == Access::Buffered);
    operands_.push_back({detail::host_bytes(tensor), tensor.element_size(), convert, access});
  }

  void read_block(int64_t begin, int64_t count, void** pointers) const {
    int64_t done = 0;
    walk_.for_each_run(begin, begin + count, [&](const StridedLoop::Offsets& at, int64_t length) {
      for (int i = 0; i < std::ssize(operands_); ++i) {
        const Operand& operand = operands_[i];
        char* first = operand.bytes + at[i] * operand.width;
        if (operand.access == Access::Direct && done == 0) pointers[i] = first;
        if (operand.access == Access::Buffered && i > 0) {
          operand.convert(static_cast<char*>(pointers[i]) + done * width_, 1, first, walk_.run_stride(i),
                          length);
        }
      }
      done += length;
    });
  }

  void write_block(int64_t begin, int64_t count, const char* results) const {
    const Operand& out = operands_[0];
    walk_.for_each_run(begin, begin + count, [&](const StridedLoop::Offsets& at, int64_t length) {
      out.convert(out.bytes + at[0] * out.width, walk_.run_stride(0), results, 1, length);
      results += length * width_;
    });
  }

  Loop loop_;
  int64_t width_;
  StridedLoop walk_;
  bool single_runs_;  // no block spans two runs
  bool gathers_ = false;
  detail::SmallVector<Operand, StridedLoop::kMaxOperands> operands_;
};

// Out of line, so that a call on small plain arrays does not pay for its frame.
[[gnu::noinline]] void run_in_blocks(Loop loop, Dtype dtype, const Tensor& out, Operands inputs) {
  parallel_for(0, out.numel(), kTaskElements, BlockedRun(loop, dtype, out, inputs));
}

void apply(FormulaId formula, Dtype dtype, const Tensor& out, Operands inputs,
           const FormulaParameters& parameters) {
  TENON_CHECK(dtype != kInt64 || !divides(formula) || inputs[1]->all().item<bool>(),
              "an integer was divided by 0");
  const auto is_bool = [](const Tensor* tensor) { return tensor->dtype() == kBool; };
  if (out.dtype() == kBool && std::ranges::all_of(inputs, is_bool) && formula_loop(formula, kBool))
    dtype = kBool;
  const Loop loop{formula_loop(formula, dtype), parameters};
  are_plain_arrays(out, inputs, dtype) ? run_on_arrays(loop, out, inputs)
                                       : run_in_blocks(loop, dtype, out, inputs);
}

}  // namespace

void add_pointwise_kernels() { add_formula_kernels(kCPU, apply); }

}  // namespace tenon::cpu

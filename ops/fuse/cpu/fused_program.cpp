// The interpreter behind `fuse`. It takes a block of elements through all the instructions of a pass, each
// by the loop that its operator uses, while the values in between stay in the first-level cache.

#include "fused_program.h"

#include <algorithm>

#include "core/src/cpu/denormals.h"
#include "core/src/cpu/strided_copy.h"
#include "ops/pointwise/cpu/formula_loops.h"
#include "ops/toolkit/cpu/broadcast_sum.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

using detail::SmallVector;
using detail::StridedLoop;
using fusion::Instruction;
using fusion::kNone;
using Kind = Instruction::Kind;

// Longer blocks would save calls, but leave memory idle for longer while they are computed.
constexpr int64_t kBlock = 256;
constexpr int64_t kBlocksAhead = 2;
constexpr int64_t kLineElements = 16;  // the floats in a cache line
constexpr int64_t kWantedTasks = 128;

class PassRun {
 public:
  PassRun(const fusion::Program& program, const fusion::Pass& pass, TensorList inputs, Tensor* products)
      : program_(program),
        pass_(pass),
        inputs_(inputs),
        products_(products),
        order_(fusion::walking_order(pass, inputs)) {
    for (const int64_t size : pass.sizes) numel_ *= size;
    for (const Instruction& instruction : pass.instructions) add(instruction);
    for (const fusion::Summation& sum : pass.sums) {
      const Tensor& out = made(sum.slot);
      sums_.emplace_back(out, walk_over(out));
    }
  }

  void run() {
    const Tiling tiling = choose_tiling();
    for (BroadcastSum& sum : sums_) sum.prepare(tiling);
    if (numel_ <= tiling.tile_columns) {
      run_task(0, {0, 1, 0, numel_}, numel_);
    } else {
      parallel_tasks(tiling.tasks(),
                     [&](int64_t task) { run_task(task, tiling.tile(task), tiling.columns); });
    }
    for (const BroadcastSum& sum : sums_) sum.finish();
  }

 private:
  // A tensor whose elements lie in the order of the walk. Unless it needs converting, it is used where it is.
  struct Array {
    int32_t instruction;
    char* bytes;
    int64_t width;
    detail::ConvertRun convert;
  };
  // The same few values over and over, like a constant or a bias for each channel: laid out once a task.
  struct Cycle {
    int32_t instruction;
    const void* bytes;
    detail::ConvertRun convert;
    int64_t period = 1;
    int64_t stride = 0;
  };
  // Any other tensor that is read.
  struct Gather {
    int32_t instruction;
    const Tensor* tensor;
    detail::ConvertRun convert;
    StridedLoop walk;
  };
  struct Step {
    const Instruction* instruction;
    int32_t position;
    FormulaLoop formula;
    detail::ConvertRun convert;
    bool divides_integers;
  };

  int32_t position_of(const Instruction& instruction) const {
    return static_cast<int32_t>(&instruction - pass_.instructions.data());
  }

  const Tensor& made(int32_t slot) {
    const fusion::Product& product = program_.products[slot - program_.input_count];
    Tensor& tensor = products_[slot - program_.input_count];
    if (tensor.defined()) return tensor;
    return tensor = order_.empty()
                        ? detail::allocate(product.sizes, product.dtype)
                        : detail::allocate_strided(product.sizes, fusion::product_strides(product, order_),
                                                   product.dtype);
  }

  // Operand 0 is the position in the pass, and operand 1 the tensor.
  StridedLoop walk_over(const Tensor& tensor) const {
    return {pass_.sizes,
            {order_.empty() ? detail::contiguous_strides(pass_.sizes)
                            : detail::strides_in_order(pass_.sizes, order_),
             fusion::strides_in_pass(tensor, pass_)}};
  }

  void add(const Instruction& instruction) {
    const int32_t position = position_of(instruction);
    const Dtype dtype = instruction.dtype;
    if (instruction.kind == Kind::Load) {
      const int32_t slot = instruction.slot;
      return add_load(position, dtype, slot < program_.input_count ? inputs_[slot] : made(slot));
    }
    if (instruction.kind == Kind::Constant) {
      return cycles_.push_back({position, &instruction.bits, detail::converter(dtype, dtype)});
    }
    if (instruction.kind == Kind::Formula) {
      steps_.push_back({&instruction, position, formula_loop(instruction.formula, dtype), nullptr,
                        dtype == kInt64 && divides(instruction.formula)});
    } else {
      const Dtype from = pass_.instructions[instruction.operands[0]].dtype;
      steps_.push_back({&instruction, position, nullptr, detail::converter(dtype, from), false});
    }
    if (instruction.slot != kNone) add_array(position, made(instruction.slot));
  }

  void add_array(int32_t position, const Tensor& tensor, detail::ConvertRun convert = nullptr) {
    arrays_.push_back({position, detail::host_bytes(tensor), tensor.element_size(), convert});
  }

  void add_load(int32_t position, Dtype dtype, const Tensor& tensor) {
    const auto as_array = [&] {
      add_array(position, tensor,
                tensor.dtype() == dtype ? nullptr : detail::converter(dtype, tensor.dtype()));
    };
    if (order_.empty() && tensor.numel() == numel_ && tensor.is_contiguous()) return as_array();
    const detail::ConvertRun convert = detail::converter(dtype, tensor.dtype());
    if (tensor.numel() == 1) return cycles_.push_back({position, detail::host_bytes(tensor), convert});
    StridedLoop walk = walk_over(tensor);
    const size_t rank = walk.dims().size();
    const int64_t stride = walk.run_stride(1);
    if (rank == 1 && stride == 1) {
      as_array();
    } else if (rank == 1 && stride == 0) {
      cycles_.push_back({position, detail::host_bytes(tensor), convert});
    } else if (rank == 2 && walk.dims()[1].strides[1] == 0 && walk.run_length() <= kBlock) {
      cycles_.push_back({position, detail::host_bytes(tensor), convert, walk.run_length(), stride});
    } else {
      gathers_.push_back({position, &tensor, convert, std::move(walk)});
    }
  }

  Tiling choose_tiling() const {
    const int64_t least = kTaskElements / std::max<int64_t>(std::ssize(steps_), 1) + 1;
    const int64_t grain = round_up(std::max(least, numel_ / kWantedTasks), kBlock);
    const Tiling in_a_row = {1, numel_, 1, grain};
    if (sums_.empty() || numel_ <= grain) return in_a_row;
    const auto partial_count = [&](const Tiling& tiling) {
      int64_t count = 0;
      for (const BroadcastSum& sum : sums_) count += sum.partial_count(tiling);
      return count;
    };
    const int64_t partials = partial_count(in_a_row);
    if (partials <= numel_ / 16) return in_a_row;
    // A sum of a few long rows needs fewer partial sums if each task goes down some columns.
    int64_t rows = pass_.sizes[0];
    for (const int64_t d : order_) rows = pass_.sizes[d] > 1 ? pass_.sizes[d] : rows;
    const int64_t width = std::min(numel_ / rows, round_up(std::max(grain / rows, 4 * kBlock), kBlock));
    const Tiling in_columns = {rows, numel_ / rows, ceil_div(grain, width), width};
    return partial_count(in_columns) < partials ? in_columns : in_a_row;
  }

  void run_task(int64_t task, const Tiling::Tile& tile, int64_t columns) const {
    char* const scratch =
        reinterpret_cast<char*>(task_scratch(pass_.working_bytes * kBlock / element_size(kFloat32)));
    // Where each instruction's values are for the block at hand. An absent operand finds the null in front.
    SmallVector<char*, 64> table = {nullptr};
    for (const Instruction& instruction : pass_.instructions) {
      table.push_back(scratch + instruction.place * kBlock);
    }
    char** const values = table.data() + 1;
    for (const Cycle& cycle : cycles_) lay_out(cycle, values[cycle.instruction]);
    for (const BroadcastSum& sum : sums_) sum.begin_task(task);

    for (int64_t row = tile.first_row; row < tile.end_row; ++row) {
      const int64_t end = row * columns + tile.end_column;
      for (int64_t begin = row * columns + tile.first_column; begin < end; begin += kBlock) {
        const int64_t count = std::min(kBlock, end - begin);
        locate(begin, count, scratch, values);
        compute(begin, count, values);
        for (size_t i = 0; i < sums_.size(); ++i) {
          const int32_t summed = pass_.sums[i].instruction;
          sums_[i].add(task, begin, count, values[summed], pass_.instructions[summed].dtype);
        }
      }
    }
  }

  // Enough of the cycle for a block that starts anywhere in its first period.
  void lay_out(const Cycle& cycle, char* buffer) const {
    const int64_t count = std::min(kBlock, numel_);
    if (cycle.period == 1) return cycle.convert(buffer, 1, cycle.bytes, 0, count);
    const int64_t width = element_size(pass_.instructions[cycle.instruction].dtype);
    cycle.convert(buffer, 1, cycle.bytes, cycle.stride, cycle.period);
    repeat_start(buffer, cycle.period * width, (count + cycle.period) * width);
  }

  void locate(int64_t begin, int64_t count, char* scratch, char** values) const {
    for (const Array& array : arrays_) {
      char* const first = array.bytes + begin * array.width;
      if (array.convert == nullptr) {
        values[array.instruction] = first;
      } else {
        array.convert(values[array.instruction], 1, first, 1, count);
      }
    }
    for (const Cycle& cycle : cycles_) {
      if (cycle.period == 1) continue;
      const Instruction& load = pass_.instructions[cycle.instruction];
      values[cycle.instruction] =
          scratch + load.place * kBlock + begin % cycle.period * element_size(load.dtype);
    }
    for (const Gather& gather : gathers_) {
      const Instruction& load = pass_.instructions[gather.instruction];
      const Tensor& tensor = *gather.tensor;
      const int64_t stride = gather.walk.run_stride(1);
      char* next = values[gather.instruction] = scratch + load.place * kBlock;
      gather.walk.for_each_run(begin, begin + count, [&](const StridedLoop::Offsets& at, int64_t length) {
        char* const first = detail::host_bytes(tensor) + at[1] * tensor.element_size();
        if (length == count && stride == 1 && tensor.dtype() == load.dtype) {
          values[gather.instruction] = first;
        } else {
          gather.convert(next, 1, first, stride, length);
          next += length * element_size(load.dtype);
        }
      });
    }
  }

  void compute(int64_t begin, int64_t count, char* const* values) const {
    // Each step first fetches a share of a later block, so that memory works while the steps do.
    const int64_t share =
        ceil_div(kBlock / kLineElements, std::max<int64_t>(std::ssize(steps_), 1)) * kLineElements;
    int64_t fetched = begin + kBlocksAhead * kBlock;
    const int64_t fetch_end = std::min(fetched + kBlock, numel_);
    for (const Step& step : steps_) {
      for (const int64_t until = std::min(fetched + share, fetch_end); fetched < until;
           fetched += kLineElements) {
        for (const Array& array : arrays_) __builtin_prefetch(array.bytes + fetched * array.width);
      }
      const std::array<int32_t, 3>& operands = step.instruction->operands;
      const void* const inputs[] = {values[operands[0]], values[operands[1]], values[operands[2]]};
      if (step.formula == nullptr) {
        step.convert(values[step.position], 1, inputs[0], 1, count);
        continue;
      }
      if (step.divides_integers) [[unlikely]] {
        const auto* const divisors = static_cast<const int64_t*>(inputs[1]);
        TENON_CHECK(std::find(divisors, divisors + count, 0) == divisors + count,
                    "an integer was divided by 0");
      }
      step.formula(values[step.position], inputs, step.instruction->parameters, count, 0);
    }
  }

  const fusion::Program& program_;
  const fusion::Pass& pass_;
  TensorList inputs_;
  Tensor* products_;
  DimVector order_;
  int64_t numel_ = 1;
  SmallVector<Array, 8> arrays_;
  SmallVector<Cycle, 8> cycles_;
  std::vector<Gather> gathers_;
  SmallVector<Step, 32> steps_;
  std::vector<BroadcastSum> sums_;
};

}  // namespace

void run_fused(Device /*device*/, const fusion::Program& program, TensorList inputs, Tensor* products) {
  const detail::DenormalScope denormals;
  for (const fusion::Pass& pass : program.passes) PassRun(program, pass, inputs, products).run();
}

}  // namespace tenon::cpu

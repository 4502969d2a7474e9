// `fuse` on a GPU: each pass of a program is one generated kernel.

#include <algorithm>

#include "fuse_source.h"
#include "ops/cuda_backend/compiled_kernels.h"
#include "ops/fuse/cpu/fused_program.h"
#include "ops/reduction/ops.h"
#include "ops/toolkit/cuda/operands.h"

namespace tenon::cuda {
namespace {

using fusion::Instruction;
using fusion::Pass;
using fusion::Program;

DimVector reversed(DimVector values) {
  std::ranges::reverse(values);
  return values;
}

// Such as `1 - beta`: that is not worth a launch, and its value can travel with the next.
bool works_on_numbers(const Program& program, const Pass& pass, TensorList slots) {
  return pass.sizes.empty() && std::ranges::all_of(pass.instructions, [&](const Instruction& instruction) {
           if (instruction.kind == Instruction::Kind::Load) return slots[instruction.slot].is_cpu();
           return instruction.slot == fusion::kNone ||
                  std::ranges::count(program.results, instruction.slot) == 0;
         });
}

class PassLaunch {
 public:
  PassLaunch(Device device, const Program& program, const Pass& pass, Tensor* slots)
      : device_(device),
        program_(program),
        pass_(pass),
        slots_(slots),
        order_(fusion::walking_order(pass, {slots, static_cast<size_t>(program.input_count)})) {
    for (int32_t i = 0; i < std::ssize(pass.instructions); ++i) {
      const int32_t slot = pass.instructions[i].slot;
      if (pass.instructions[i].kind == Instruction::Kind::Load) {
        if (!slots[slot].is_cpu()) add_operand(PassOperand::Read, i, slot);
      } else if (slot != fusion::kNone) {
        add_operand(PassOperand::Written, i, slot);
      }
    }
    for (const fusion::Summation& sum : pass.sums)
      add_operand(PassOperand::Summed, sum.instruction, sum.slot);
    layout_ = lay_out(pass.sizes, order_, operands_);
  }

  void run() {
    const PassSource source =
        source_of(pass_, layout_, operands_, {slots_, program_.input_count + program_.products.size()});
    cudaKernel_t kernel = compiled_kernel(source.text);
    const int64_t threads = detail::checked_numel(layout_.threads_along);
    const int64_t blocks = detail::ceil_div(threads, kFusedBlock);
    TENON_CHECK(
        blocks <= INT32_MAX,
        "the kernel needs {} thread blocks, which is more than a GPU launches at once; use smaller tensors",
        blocks);

    // The members of Job in fuse_prelude.cuh, in their order.
    job_.push_back(threads);
    job_.append(layout_.threads_along);
    job_.push_back(layout_.sizes[0]);
    job_.push_back(layout_.groups_along(std::max(layout_.stepped_dim, 0)));
    for (const PassOperand& operand : operands_) {
      operand.role == PassOperand::Summed ? pass_partial_sums(operand)
                                          : pass_tensor(operand.tensor, operand.strides, layout_.width);
    }
    job_.append(source.numbers);
    job_.push_back(0);
    job_.push_back(reinterpret_cast<intptr_t>(&fault_record()->kind));
    void* argument = job_.data();
    check(cudaLaunchKernel(kernel, static_cast<unsigned>(blocks), kFusedBlock, &argument, 0, stream()),
          "launching a fused kernel");
    check_launch();
    finish_sums();
  }

 private:
  void add_operand(PassOperand::Role role, int32_t instruction, int32_t slot) {
    Tensor& tensor = slots_[slot];
    if (!tensor.defined()) {
      const fusion::Product& product = program_.products[slot - program_.input_count];
      tensor = detail::allocate_strided(product.sizes, fusion::product_strides(product, order_),
                                        product.dtype, device_);
    }
    operands_.push_back({role, instruction, tensor, fusion::strides_in_pass(tensor, pass_)});
  }

  void pass_tensor(const Tensor& tensor, DimVector strides, int group_elements) {
    job_.push_back(reinterpret_cast<intptr_t>(array_of(tensor).data));
    job_.push_back(strides[0]);
    strides[0] *= group_elements;
    job_.append(strides);
  }

  void pass_partial_sums(const PassOperand& sum) {
    partials_.push_back(detail::allocate(reversed(partial_sizes(layout_, sum)),
                                         pass_.instructions[sum.instruction].dtype, device_));
    pass_tensor(partials_.back(), reversed(partials_.back().strides()),
                sum.access == PassOperand::Repeated ? 1 : layout_.width);
  }

  // What is left of the merged dimensions is in the order of the product's memory.
  void finish_sums() {
    for (size_t i = 0; i < partials_.size(); ++i) {
      const DimVector strides = reversed(operands_[operands_.size() - partials_.size() + i].strides);
      DimVector dims;
      for (int64_t d = 0; d < std::ssize(strides); ++d) {
        if (strides[d] == 0) dims.push_back(d);
      }
      Tensor& product = slots_[pass_.sums[i].slot];
      const Tensor total = contiguous(op::sum(partials_[i], dims, false), product.dtype());
      product = detail::alias(total, product.sizes(), product.strides(), 0);
    }
  }

  Device device_;
  const Program& program_;
  const Pass& pass_;
  Tensor* slots_;
  DimVector order_;
  std::vector<PassOperand> operands_;  // the sums last
  PassLayout layout_;
  std::vector<Tensor> partials_;
  detail::SmallVector<int64_t, 64> job_;
};

void run_program(Device device, const Program& program, TensorList inputs, Tensor* products) {
  const DeviceGuard guard(device.index());
  detail::SmallVector<Tensor, 12> slots = inputs;
  slots.append(TensorList(products, program.products.size()));
  for (const Pass& pass : program.passes) {
    if (works_on_numbers(program, pass, slots)) {
      cpu::run_fused(kCPU, {program.input_count, program.products, {pass}}, inputs,
                     slots.data() + inputs.size());
    } else {
      PassLaunch(device, program, pass, slots.data()).run();
    }
  }
  std::move(slots.begin() + inputs.size(), slots.end(), products);
}

}  // namespace

void add_fuse_kernels() { detail::backend_of(kCUDA).offer<fusion::ProgramDriver>(run_program); }

}  // namespace tenon::cuda

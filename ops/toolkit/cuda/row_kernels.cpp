// Cross entropy, SwiGLU and the rotary embedding.

#include "ops/attention/ops.h"
#include "ops/cuda_backend/kernel_families.h"
#include "ops/loss/ops.h"
#include "ops/moe/ops.h"
#include "row_launchers.h"
#include "row_operands.h"

namespace tenon::cuda {
namespace {

// The job, with the tensors that it points into.
struct Classification {
  Classification(const Tensor& input, const Tensor& target, const Tensor& weight, int64_t ignore_index,
                 Reduction reduction, double smoothing, const Tensor& statistics, const Tensor& total_weight)
      : staged{with_dense_rows(input), contiguous(target, kInt64), contiguous(weight), contiguous(statistics),
               contiguous(total_weight)},
        job{.logits = matrix_of(staged[0]),
            .target = pointer_to<int64_t>(staged[1]),
            .class_weights = pointer_to<float>(staged[2]),
            .ignore_index = ignore_index,
            .smoothing = static_cast<float>(smoothing),
            .reduces = reduction != Reduction::None,
            .averages = reduction == Reduction::Mean,
            .statistics = pointer_to<float>(staged[3]),
            .total_weight = pointer_to<float>(staged[4]),
            .fault = fault_record()} {}

  Tensor staged[5];
  CrossEntropy job;
};

void cross_entropy_kernel(op::TensorTriple& out, const Tensor& input, const Tensor& target,
                          const OptionalTensor& weight, int64_t ignore_index, Reduction reduction,
                          double smoothing) {
  const auto& [loss, statistics, total_weight] = out;
  const Classification batch(input, target, weight, ignore_index, reduction, smoothing, statistics,
                             total_weight);
  const Tensor losses = batch.job.reduces ? loss.new_empty(target.sizes()) : loss;
  const Tensor weights = loss.new_empty(target.sizes());
  launch_cross_entropy(batch.job, pointer_to<float>(losses), pointer_to<float>(weights),
                       pointer_to<float>(loss));
}

void cross_entropy_backward_kernel(Tensor& out, const Tensor& grad, const Tensor& input, const Tensor& target,
                                   const OptionalTensor& weight, const Tensor& statistics,
                                   const Tensor& total_weight, int64_t ignore_index, Reduction reduction,
                                   double smoothing) {
  if (out.numel() == 0) return;
  const Classification batch(input, target, weight, ignore_index, reduction, smoothing, statistics,
                             total_weight);
  const Tensor upstream = contiguous(grad);
  launch_cross_entropy_backward(batch.job, pointer_to<float>(upstream), matrix_of(out));
}

Tensor as_rows(const Tensor& tensor) { return with_dense_rows(tensor.reshape({-1, tensor.size(-1)})); }

std::vector<Tensor> halves_of(const Tensor& first, const Tensor& second = {}) {
  return second.defined() ? std::vector{as_rows(first), as_rows(second)} : as_rows(first).chunk(2, 1);
}

void swiglu_kernel(Tensor& out, const Tensor& gate, const OptionalTensor& up) {
  if (out.numel() == 0) return;
  const std::vector<Tensor> inputs = halves_of(gate, up);
  launch_swiglu({matrix_of(inputs[0]), matrix_of(inputs[1]), matrix_of(as_rows(out))});
}

void swiglu_backward_kernel(Tensor& out, const Tensor& grad, const Tensor& gate, const OptionalTensor& up) {
  if (out.numel() == 0) return;
  const std::vector<Tensor> inputs = halves_of(gate, up);
  const std::vector<Tensor> gradients = halves_of(out);
  const Tensor upstream = as_rows(grad);
  launch_swiglu({matrix_of(inputs[0]), matrix_of(inputs[1]), matrix_of(gradients[0]), matrix_of(upstream),
                 matrix_of(gradients[1])});
}

void rotary_kernel(Tensor& out, const Tensor& x, double base, int64_t offset, bool interleaved,
                   bool inverse) {
  if (out.numel() == 0) return;
  const Tensor input = with_dense_rows(x);
  const size_t leading = x.dim() - 1;
  DimVector position_steps(leading, 0);
  position_steps.back() = 1;
  const Walk rows =
      walk_of(x.sizes().slice(0, leading), {DimVector(out.strides().slice(0, leading)),
                                            DimVector(input.strides().slice(0, leading)), position_steps});
  const int64_t pairs = x.size(-1) / 2;
  const Tensor table = x.new_empty({x.size(-2), 2, detail::round_up(pairs, Rotary::kTableStep)}, kFloat32);
  launch_rotary({rows, array_of(out), array_of(input), x.size(-2), pairs, interleaved,
                 pointer_to<float>(table), table.size(2), base, offset, inverse});
}

}  // namespace

void add_row_kernels() {
  add_kernel<cross_entropy_kernel>(op::cross_entropy, kBelowFloat64);
  add_kernel<cross_entropy_backward_kernel>(op::cross_entropy_backward, kBelowFloat64);
  add_kernel<swiglu_kernel>(op::swiglu, kBelowFloat64);
  add_kernel<swiglu_backward_kernel>(op::swiglu_backward, kBelowFloat64);
  add_kernel<rotary_kernel>(op::rotary_embedding, kBelowFloat64);
}

}  // namespace tenon::cuda

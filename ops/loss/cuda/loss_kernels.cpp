#include "launchers.h"
#include "ops/loss/ops.h"
#include "ops/toolkit/cuda/row_operands.h"

namespace tenon::cuda {
namespace {

void nll_terms_kernel(op::TensorPair& out, const Tensor& input, const Tensor& target,
                      const OptionalTensor& weight, int64_t ignore_index) {
  if (target.numel() == 0) return;
  const Tensor labels = target.contiguous();
  const Tensor class_weights = weight.defined() ? weight.contiguous() : Tensor();
  launch_class_terms({array_of(std::get<0>(out)), array_of(std::get<1>(out)), array_of(input),
                      input.stride(0), input.stride(1), pointer_to<int64_t>(labels), array_of(class_weights),
                      input.size(0), input.size(1), ignore_index, fault_record()});
}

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

}  // namespace

void add_loss_kernels() {
  add_kernel<nll_terms_kernel>(op::nll_terms, kFloatingDtypes);
  add_kernel<cross_entropy_kernel>(op::cross_entropy, kBelowFloat64);
  add_kernel<cross_entropy_backward_kernel>(op::cross_entropy_backward, kBelowFloat64);
}

}  // namespace tenon::cuda

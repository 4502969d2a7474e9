#include "ops/loss/ops.h"
#include "ops/toolkit/cpu/kernel_support.h"

namespace tenon::cpu {
namespace {

template <class T>
void nll_terms_kernel(op::TensorPair& out, const Tensor& input, const Tensor& target,
                      const OptionalTensor& weight, int64_t ignore_index) {
  const auto log_probs = input.accessor<T, 2>();
  const auto labels = target.accessor<int64_t, 1>();
  const Tensor dense_weight = contiguous(weight, input.dtype());
  const T* class_weights = elements<T>(dense_weight);
  T* losses = elements<T>(std::get<0>(out));
  T* weights = elements<T>(std::get<1>(out));
  parallel_for(0, labels.size(0), kTaskElements / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t label = labels[i];
      losses[i] = weights[i] = 0;
      if (label == ignore_index) continue;
      TENON_CHECK(label >= 0 && label < log_probs.size(1),
                  "target {} at position {} is out of range for {} classes", label, i, log_probs.size(1));
      weights[i] = class_weights ? class_weights[label] : T(1);
      losses[i] = -Wide<T>{log_probs[i][label]} * weights[i];
    }
  });
}

}  // namespace

void add_loss_kernels() {
  for_each_floating([]<class T>() { op::nll_terms.add_kernel(kCPU, dtype_of<T>, nll_terms_kernel<T>); });
}

}  // namespace tenon::cpu

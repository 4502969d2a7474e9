#include "float32_copies.h"

#include "core/src/tensor/layout.h"
#include "ops/optimizer/ops.h"
#include "tenon/grad_mode.h"
#include "tenon/ops.h"

namespace tenon::detail {

void follow_parameter(const Tensor& copy, const Tensor& param) {
  const NoGradGuard no_grad;
  op::follow_parameter(copy, param);
}

Float32Copies::Float32Copies(std::vector<Tensor> params, std::vector<Tensor> copies)
    : params_(std::move(params)), copies_(std::move(copies)) {
  for (size_t i = 0; i < params_.size(); ++i) {
    // The destructor's write must not fail.
    TENON_CHECK(!may_overlap_itself(params_[i].sizes(), params_[i].strides()),
                "a parameter of shape {} has elements that share memory, so it cannot be updated",
                params_[i].sizes());
    follow_parameter(copies_[i], params_[i]);
  }
}

Float32Copies::~Float32Copies() {
  const NoGradGuard no_grad;
  for (size_t i = 0; i < params_.size(); ++i) params_[i].copy_(copies_[i]);
}

}  // namespace tenon::detail

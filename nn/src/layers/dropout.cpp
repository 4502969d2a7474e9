#include "tenon/nn/dropout.h"

#include "layer_support.h"
#include "tenon/nn/spatial.h"
#include "tenon/nn/volumes.h"
#include "tenon/volumes.h"

namespace tenon::nn {

DropoutBase::DropoutBase(const DropoutOptions& options) : p(options.p) {
  TENON_CHECK(p >= 0 && p <= 1, "Dropout: the probability must be from 0 to 1, got {}", p);
}

std::string DropoutBase::extra_repr() const { return "p=" + text(p); }

Tensor Dropout::operator()(const Tensor& input) const { return reported(dropout(input, p, is_training())); }
Tensor Dropout1d::operator()(const Tensor& input) const {
  return reported(dropout1d(input, {p, is_training()}));
}
Tensor Dropout2d::operator()(const Tensor& input) const {
  return reported(dropout2d(input, {p, is_training()}));
}
Tensor Dropout3d::operator()(const Tensor& input) const {
  return reported(dropout3d(input, {p, is_training()}));
}

}  // namespace tenon::nn

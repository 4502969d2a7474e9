#include "tenon/nn/composed_activations.h"

#include "layer_support.h"
#include "tenon/composed_activations.h"

namespace tenon::nn {

Tensor SELU::operator()(const Tensor& input) const { return reported(selu(input)); }
Tensor Mish::operator()(const Tensor& input) const { return reported(mish(input)); }
Tensor Hardsigmoid::operator()(const Tensor& input) const { return reported(hardsigmoid(input)); }
Tensor Hardswish::operator()(const Tensor& input) const { return reported(hardswish(input)); }
Tensor Tanhshrink::operator()(const Tensor& input) const { return reported(tanhshrink(input)); }
Tensor Softsign::operator()(const Tensor& input) const { return reported(softsign(input)); }

Tensor CELU::operator()(const Tensor& input) const { return reported(celu(input, alpha)); }
std::string CELU::extra_repr() const { return "alpha=" + text(alpha); }

Tensor RReLU::operator()(const Tensor& input) const {
  return reported(rrelu(input, lower, upper, is_training()));
}
std::string RReLU::extra_repr() const { return message("lower={}, upper={}", {text(lower), text(upper)}); }

Tensor Hardshrink::operator()(const Tensor& input) const { return reported(hardshrink(input, lambd)); }
std::string Hardshrink::extra_repr() const { return text(lambd); }

Tensor Softshrink::operator()(const Tensor& input) const { return reported(softshrink(input, lambd)); }
std::string Softshrink::extra_repr() const { return text(lambd); }

Tensor GLU::operator()(const Tensor& input) const { return reported(glu(input, dim)); }
std::string GLU::extra_repr() const { return "dim=" + text(dim); }

Tensor Threshold::operator()(const Tensor& input) const {
  return reported(tenon::threshold(input, threshold, value));
}
std::string Threshold::extra_repr() const {
  return message("threshold={}, value={}", {text(threshold), text(value)});
}

Tensor Softmin::operator()(const Tensor& input) const { return reported(softmin(input, dim_for(input))); }

Tensor Softmax2d::operator()(const Tensor& input) const {
  TENON_CHECK(input.dim() == 3 || input.dim() == 4,
              "Softmax2d: the input must be [N,C,H,W] or [C,H,W], got shape {}", input.sizes());
  return reported(input.softmax(-3));
}

Tensor AlphaDropout::operator()(const Tensor& input) const {
  return reported(alpha_dropout(input, p, is_training()));
}

Tensor FeatureAlphaDropout::operator()(const Tensor& input) const {
  return reported(feature_alpha_dropout(input, p, is_training()));
}

}  // namespace tenon::nn

#include "tenon/nn/activations.h"

#include "layer_support.h"

namespace tenon::nn {

Tensor ReLU::operator()(const Tensor& input) const { return reported(input.relu()); }
Tensor ReLU6::operator()(const Tensor& input) const { return reported(hardtanh(input, 0, 6)); }
Tensor Sigmoid::operator()(const Tensor& input) const { return reported(input.sigmoid()); }
Tensor LogSigmoid::operator()(const Tensor& input) const { return reported(log_sigmoid(input)); }
Tensor Tanh::operator()(const Tensor& input) const { return reported(input.tanh()); }
Tensor SiLU::operator()(const Tensor& input) const { return reported(silu(input)); }

Tensor LeakyReLU::operator()(const Tensor& input) const {
  return reported(leaky_relu(input, negative_slope));
}
std::string LeakyReLU::extra_repr() const { return "negative_slope=" + text(negative_slope); }

PReLU::PReLU(const PReLUOptions& options) : PReLUOptions(options) {
  TENON_CHECK(num_parameters >= 0, "PReLU: num_parameters must not be negative, got {}", num_parameters);
  weight = Parameter(empty({num_parameters}));
  reset_parameters();
}

Tensor PReLU::operator()(const Tensor& input) const { return reported(prelu(input, weight)); }
void PReLU::reset_parameters() { weight.detach().fill_(init); }
std::string PReLU::extra_repr() const { return "num_parameters=" + text(num_parameters); }

Tensor ELU::operator()(const Tensor& input) const { return reported(elu(input, alpha)); }
std::string ELU::extra_repr() const { return "alpha=" + text(alpha); }

Tensor GELU::operator()(const Tensor& input) const { return reported(gelu(input, approximate)); }
std::string GELU::extra_repr() const { return message("approximate='{}'", {approximate}); }

Tensor Softplus::operator()(const Tensor& input) const { return reported(softplus(input, beta, threshold)); }
std::string Softplus::extra_repr() const {
  return message("beta={}, threshold={}", {text(beta), text(threshold)});
}

Hardtanh::Hardtanh(const HardtanhOptions& options) : HardtanhOptions(options) {
  TENON_CHECK(min_val < max_val, "Hardtanh: min_val must be below max_val, got {} and {}", min_val, max_val);
}

Tensor Hardtanh::operator()(const Tensor& input) const { return reported(hardtanh(input, min_val, max_val)); }
std::string Hardtanh::extra_repr() const {
  return message("min_val={}, max_val={}", {text(min_val), text(max_val)});
}

int64_t SoftmaxBase::dim_for(const Tensor& input) const {
  return dim.value_or(input.dim() <= 1 || input.dim() == 3 ? 0 : 1);
}
std::string SoftmaxBase::extra_repr() const { return "dim=" + text(dim); }

Tensor Softmax::operator()(const Tensor& input) const { return reported(input.softmax(dim_for(input))); }
Tensor LogSoftmax::operator()(const Tensor& input) const {
  return reported(input.log_softmax(dim_for(input)));
}

}  // namespace tenon::nn

#include "comparison.h"

#include <algorithm>
#include <cmath>

#include "tenon/ops.h"

namespace tenon::detail {

std::vector<double> values_of(const Tensor& tensor) {
  const Tensor values = tensor.detach().to(kCPU, kFloat64).contiguous();
  return {values.data_ptr<double>(), values.data_ptr<double>() + values.numel()};
}

std::string difference(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual.defined()) return "the tensor is undefined";
  if (actual.sizes() != expected.sizes()) {
    return message("shape {}, expected {}", {actual.sizes(), expected.sizes()});
  }
  const std::vector<double> got = values_of(actual);
  const std::vector<double> wanted = values_of(expected);
  double scale = 1;
  for (const double value : wanted) scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
  for (size_t i = 0; i < got.size(); ++i) {
    const bool same = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    if (!same && !(std::abs(got[i] - wanted[i]) <= tolerance * scale)) {
      return message("element {} of shape {} is {}, expected {}", {i, actual.sizes(), got[i], wanted[i]});
    }
  }
  return {};
}

Tensor with_gaps(const Tensor& tensor) {
  DimVector sizes = tensor.sizes();
  sizes.push_back(2);
  // A kernel that reads a gap spoils its result.
  return tensor.new_full(sizes, tensor.is_floating_point() ? NAN : 1).select(-1, 1).copy_(tensor.detach());
}

Tensor in_reverse_order(const Tensor& tensor) {
  DimVector reversed;
  for (int64_t d = tensor.dim(); d-- > 0;) reversed.push_back(d);
  return tensor.detach().permute(reversed).clone(MemoryFormat::Contiguous).permute(reversed).detach();
}

}  // namespace tenon::detail

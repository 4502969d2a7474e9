#include "ops/support/rules.h"
#include "tenon/distributions/families.h"

namespace tenon::distributions {

std::vector<Tensor> Family::broadcast(std::initializer_list<TensorOrNumber> parameters) {
  return named(name_, [&] {
    Dtype dtype = kFloat32;
    Device device = kCPU;
    for (const TensorOrNumber& parameter : parameters) {
      if (!parameter.tensor.defined()) continue;
      dtype = promote_types(dtype, parameter.tensor.dtype());
      if (!parameter.tensor.is_cpu()) device = parameter.tensor.device();
      batch_shape_ = broadcast_shapes(batch_shape_, parameter.tensor.sizes());
    }
    std::vector<Tensor> tensors;
    for (const auto& [tensor, number] : parameters) {
      const Tensor given = tensor.defined() ? tensor : scalar_tensor(number, dtype);
      tensors.push_back(given.to(given.dim() == 0 ? device : given.device(), dtype).expand(batch_shape_));
    }
    return tensors;
  });
}

void Family::require(const Tensor& condition, const char* rule) const {
  TENON_CHECK(!validates_ || holds_everywhere(condition), "{}: {}", name_, rule);
}

DimVector Family::shape_of_samples(IntArrayRef sample_shape) const {
  return joined(joined(sample_shape, batch_shape_), event_shape_);
}

}  // namespace tenon::distributions

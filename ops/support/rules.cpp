#include "rules.h"

#include "autograd/src/call/autocasting.h"
#include "ops/transforms/batching.h"
#include "tenon/backend.h"
#include "tenon/grad_mode.h"

namespace tenon {

TensorSpec pointwise_spec(ArrayRef<const Tensor*> operands, Dtype dtype) {
  // Member by member, since braces would first zero the whole struct.
  TensorSpec spec;
  spec.sizes.append(operands[0]->sizes());
  spec.compute_dtype = spec.dtype = dtype;
  bool contiguous = true;
  for (const Tensor* operand : operands) {
    contiguous = contiguous && operand->is_contiguous();
    if (operand != operands[0] && operand->dim() > 0 && operand->sizes() != spec.sizes) {
      spec.sizes = broadcast_shapes(spec.sizes, operand->sizes());
    }
  }
  if (contiguous) return spec;
  detail::SmallVector<DimVector, 3> strides;
  for (const Tensor* operand : operands) strides.push_back(detail::broadcast_strides(*operand, spec.sizes));
  spec.strides = detail::strides_in_order(spec.sizes, detail::memory_order(spec.sizes, strides));
  return spec;
}

TensorSpec spec_in_format(IntArrayRef sizes, Dtype dtype, MemoryFormat format) {
  return {.sizes = sizes, .dtype = dtype, .strides = detail::strides_for(sizes, format)};
}

Tensor widen(const Tensor& tensor) {
  return tensor.defined() && tensor.is_floating_point() ? tensor.to(detail::widened(tensor.dtype())) : tensor;
}

Scalar number_in(Dtype dtype, const Scalar& number) {
  number.check_fits(dtype);
  if (is_floating_point(dtype)) return number;
  return detail::visit_dtype(dtype, [&]<class T>() { return Scalar(number.to<T>()); });
}

void check_floating(const char* name, const Tensor& tensor) {
  TENON_CHECK(!tensor.defined() || tensor.is_floating_point(), "'{}' must be floating point, got {}", name,
              tensor.dtype());
}

void check_same_dtype(const char* name, const Tensor& tensor, const char* other_name, const Tensor& other) {
  TENON_CHECK(!tensor.defined() || !other.defined() || tensor.dtype() == other.dtype(),
              "'{}' and '{}' must have one dtype, got {} and {}", name, other_name, tensor.dtype(),
              other.dtype());
}

void check_sizes(const char* name, const Tensor& tensor, IntArrayRef expected) {
  TENON_CHECK(!tensor.defined() || tensor.sizes() == expected, "'{}' must have shape {}, got {}", name,
              expected, tensor.sizes());
}

detail::SmallVector<bool, 8> dim_mask(IntArrayRef dims, int64_t rank) {
  detail::SmallVector<bool, 8> mask(rank > 0 ? rank : 1, dims.empty());
  for (const int64_t dim : dims) {
    const bool repeated = std::exchange(mask[wrap_dim(dim, rank)], true);
    TENON_CHECK(!repeated, "dimension {} appears twice in {}", wrap_dim(dim, rank), dims);
  }
  return mask;
}

DimVector reduced_sizes(IntArrayRef sizes, IntArrayRef dims, bool keepdim) {
  const auto reduced = dim_mask(dims, std::ssize(sizes));
  DimVector result;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (!reduced[d] || keepdim) result.push_back(reduced[d] ? 1 : sizes[d]);
  }
  return result;
}

Tensor& overwrite(const char* name, const Tensor& self,
                  const std::function<Tensor(const Tensor&)>& function) {
  const detail::NoAutocast no_autocast;
  return named(name, [&]() -> Tensor& {
    // A gradient may need the old values.
    const Tensor result = function(GradMode::is_enabled() && self.is_floating_point() ? self.clone() : self);
    TENON_CHECK(result.sizes() == self.sizes(),
                "a result of shape {} cannot be written to a tensor of shape {}", result.sizes(),
                self.sizes());
    TENON_CHECK(can_cast(result.dtype(), self.dtype()),
                "a {} result cannot be written to a tensor of {}; convert the tensor, or use the "
                "out-of-place operator",
                result.dtype(), self.dtype());
    return self.copy_(result);
  });
}

Tensor& with_zero_slope(Tensor& self, const Tensor& source) {
  if (!source.requires_grad() || !self.is_floating_point() || !GradMode::is_enabled()) return self;
  // Whatever is overwritten gets a gradient of 0.
  const Tensor values = self.detach().clone();
  return self.copy_(source).copy_(values);
}

Tensor along_dim(const Tensor& values, int64_t dim, int64_t rank) {
  DimVector sizes(rank, 1);
  if (rank > 0) sizes[wrap_dim(dim, rank)] = values.numel();
  return values.reshape(sizes);
}

int64_t length_of(const Tensor& tensor, int64_t dim) {
  dim = wrap_dim(dim, tensor.dim());
  return tensor.dim() == 0 ? 1 : tensor.size(dim);
}

bool has_values(const Tensor& tensor) { return tensor.impl().storage->backend().holds_data(); }

bool is_plain_number(const Tensor& tensor) {
  return tensor.numel() == 1 && tensor.is_cpu() && !tensor.requires_grad() && !detail::is_transformed(tensor);
}

bool holds_everywhere(const Tensor& condition) {
  return !has_values(condition) || detail::all_examples(condition).all().item<bool>();
}

}  // namespace tenon

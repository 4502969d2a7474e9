#include <cmath>

#include "core/src/tensor/raw_tensor.h"
#include "ops.h"
#include "ops/support/rules.h"

namespace tenon {
namespace {

// The dtype that a number of this kind gives a new tensor.
Dtype default_dtype(const Scalar& value) { return value.isFloatingPoint() ? kFloat32 : value.type(); }

Tensor with_grad_option(Tensor tensor, const TensorOptions& options) {
  if (options.requires_grad()) tensor.requires_grad_();
  return tensor;
}

TensorOptions defaulting_to(const Tensor& model, const TensorOptions& options) {
  return options.dtype(options.dtype_opt().value_or(model.dtype()))
      .device(options.device_opt().value_or(model.device()));
}

Tensor filled(const char* name, IntArrayRef size, const Scalar& value, const TensorOptions& options) {
  return named(name, [&] {
    Tensor tensor = empty(size, options);
    detail::fill_elements(tensor, value);
    return tensor;
  });
}

int64_t arange_count(const Scalar& start, const Scalar& end, const Scalar& step, Dtype dtype) {
  TENON_CHECK(dtype != kBool, "this function cannot make bools; choose a numeric dtype");
  TENON_CHECK(std::isfinite(start.toDouble()) && std::isfinite(end.toDouble()) && step.toDouble() != 0,
              "needs finite bounds and a step other than 0, got {} to {} by {}", start, end, step);
  // A long double holds every int64, so integer ranges are counted exactly.
  const auto exact = [](const Scalar& number) -> long double {
    return number.isFloatingPoint() ? number.toDouble() : static_cast<long double>(number.toLong());
  };
  const bool integers = !start.isFloatingPoint() && !end.isFloatingPoint() && !step.isFloatingPoint();
  const long double steps = integers ? (exact(end) - exact(start)) / exact(step)
                                     : (end.toDouble() - start.toDouble()) / step.toDouble();
  TENON_CHECK(steps >= 0,
              "a step of {} does not lead from {} to {}; the step must have the sign of end - start", step,
              start, end);
  TENON_CHECK(steps < 0x1p59, "the range from {} to {} with a step of {} has too many elements", start, end,
              step);
  return static_cast<int64_t>(std::ceil(steps));
}

TensorSpec arange_shape(const Scalar& start, const Scalar& end, const Scalar& step, Device device,
                        Dtype dtype) {
  return {.sizes = {arange_count(start, end, step, dtype)}, .dtype = dtype, .device = device};
}

}  // namespace

void declare_factories() {
  declare_not_differentiable(op::arange, "tenon::arange", {"start", "end", "step", "device", "dtype"},
                             arange_shape, nullptr);
}

detail::TensorData::TensorData(std::initializer_list<TensorData> rows) : sizes_{std::ssize(rows)} {
  if (rows.size() == 0) return;
  const TensorData& first = *rows.begin();
  sizes_.append(first.sizes_);
  dtype_ = first.dtype_;
  for (const TensorData& row : rows) {
    TENON_CHECK(IntArrayRef(row.sizes_) == first.sizes_,
                "tensor: the rows must all have the same shape, got {} and {}", first.sizes_, row.sizes_);
    dtype_ = promote_types(dtype_, row.dtype_);
    values_.insert(values_.end(), row.values_.begin(), row.values_.end());
  }
}

Tensor detail::TensorData::to_tensor(const TensorOptions& options) const {
  const Dtype dtype = options.dtype_opt().value_or(dtype_);
  const Tensor host = allocate(sizes_, dtype);
  visit_dtype(dtype, [&]<class T>() {
    T* next = host.data_ptr<T>();
    for (const Scalar& value : values_) *next++ = value.to<T>();
  });
  return with_grad_option(host.to(options.device()), options);
}

Tensor tensor(const detail::TensorData& data, const TensorOptions& options) {
  return named("tensor", [&] { return data.to_tensor(options); });
}

Tensor scalar_tensor(const Scalar& value, const TensorOptions& options) {
  return filled("scalar_tensor", {}, value, options);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, std::function<void(void*)> deleter,
                 const TensorOptions& options) {
  return named("from_blob", [&] {
    const int64_t width = element_size(options.dtype());
    const int64_t size_bytes = detail::checked_extent(sizes, strides) * width;
    TENON_CHECK(data != nullptr || size_bytes == 0,
                "the data pointer is null, but a tensor of shape {} needs {} bytes", sizes, size_bytes);
    TENON_CHECK(reinterpret_cast<uintptr_t>(data) % width == 0,
                "the data pointer is not aligned for {}; the address must be a multiple of {} bytes",
                options.dtype(), width);
    auto storage = detail::Ref<detail::Storage>::make(options.device(), size_bytes, data, std::move(deleter));
    return with_grad_option(
        Tensor(detail::Ref<detail::TensorImpl>::make(std::move(storage), options.dtype(), sizes, strides, 0)),
        options);
  });
}

Tensor from_blob(void* data, IntArrayRef sizes, std::function<void(void*)> deleter,
                 const TensorOptions& options) {
  const MemoryFormat format = options.memory_format_opt().value_or(MemoryFormat::Contiguous);
  return from_blob(data, sizes, detail::strides_for(sizes, format), std::move(deleter), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const TensorOptions& options) {
  return from_blob(data, sizes, strides, std::function<void(void*)>(), options);
}

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
  return from_blob(data, sizes, std::function<void(void*)>(), options);
}

Tensor empty_strided(IntArrayRef size, IntArrayRef stride, const TensorOptions& options) {
  return with_grad_option(detail::allocate_strided(size, stride, options.dtype(), options.device()), options);
}

Tensor empty(IntArrayRef size, const TensorOptions& options, std::optional<MemoryFormat> format) {
  const MemoryFormat chosen = format.value_or(options.memory_format_opt().value_or(MemoryFormat::Contiguous));
  return named("empty", [&] { return empty_strided(size, detail::strides_for(size, chosen), options); });
}

Tensor zeros(IntArrayRef size, const TensorOptions& options) { return filled("zeros", size, 0, options); }
Tensor ones(IntArrayRef size, const TensorOptions& options) { return filled("ones", size, 1, options); }

Tensor full(IntArrayRef size, const Scalar& value, const TensorOptions& options) {
  return filled("full", size, value, options.dtype(options.dtype_opt().value_or(default_dtype(value))));
}

Tensor empty_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  const MemoryFormat chosen = format.value_or(options.memory_format_opt().value_or(MemoryFormat::Preserve));
  if (chosen != MemoryFormat::Preserve) return empty(self.sizes(), defaulting_to(self, options), chosen);
  return empty_strided(self.sizes(), detail::dense_strides_like(self), defaulting_to(self, options));
}

Tensor full_like(const Tensor& self, const Scalar& value, const TensorOptions& options,
                 std::optional<MemoryFormat> format) {
  Tensor tensor = empty_like(self, options, format);
  named("full_like", [&] { detail::fill_elements(tensor, value); });
  return tensor;
}

Tensor zeros_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return full_like(self, 0, options, format);
}

Tensor ones_like(const Tensor& self, const TensorOptions& options, std::optional<MemoryFormat> format) {
  return full_like(self, 1, options, format);
}

Tensor Tensor::new_empty(IntArrayRef size, TensorOptions options) const {
  return empty(size, defaulting_to(*this, options));
}
Tensor Tensor::new_zeros(IntArrayRef size, TensorOptions options) const { return new_full(size, 0, options); }
Tensor Tensor::new_ones(IntArrayRef size, TensorOptions options) const { return new_full(size, 1, options); }
Tensor Tensor::new_full(IntArrayRef size, const Scalar& value, TensorOptions options) const {
  return full(size, value, defaulting_to(*this, options));
}

Tensor arange(const Scalar& end, const TensorOptions& options) { return arange(0, end, 1, options); }
Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}
Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step, const TensorOptions& options) {
  const bool real = start.isFloatingPoint() || end.isFloatingPoint() || step.isFloatingPoint();
  const Dtype dtype = options.dtype_opt().value_or(real ? kFloat32 : kInt64);
  return named("arange", [&] {
    arange_count(start, end, step, dtype);  // the bounds must be in order before they are truncated too
    const auto held = [&](const Scalar& number) {
      return dtype == kInt64 ? number_in(dtype, number) : number;
    };
    return with_grad_option(op::arange(held(start), held(end), held(step), options.device(), dtype), options);
  });
}

Tensor linspace(const Scalar& start, const Scalar& end, int64_t steps, const TensorOptions& options) {
  return named("linspace", [&] {
    TENON_CHECK(steps >= 0, "the number of steps must not be negative, got {}", steps);
    TENON_CHECK(options.dtype() != kBool, "this function cannot make bools; choose a numeric dtype");
    const double first = number_in(options.dtype(), start).toDouble();
    const double last = steps == 1 ? first : number_in(options.dtype(), end).toDouble();
    const double step = steps > 1 ? (last - first) / static_cast<double>(steps - 1) : 0;
    // Each half counts from its own end, so that both ends are exact.
    const Tensor values = arange(steps, TensorOptions(kFloat64).device(options.device()));
    values.slice(0, 0, steps / 2).mul_(step).add_(first);
    values.slice(0, steps / 2).sub_(steps - 1).mul_(step).add_(last);
    return with_grad_option(values.to(options.dtype()), options);
  });
}

Tensor linspace(const Tensor& start, const Tensor& end, int64_t steps, const TensorOptions& options) {
  TENON_CHECK(start.dim() == 0 && end.dim() == 0,
              "linspace: start and end must be 0-dimensional tensors, got shapes {} and {}", start.sizes(),
              end.sizes());
  return linspace(start.item(), end.item(), steps, options);
}
Tensor linspace(const Tensor& start, const Scalar& end, int64_t steps, const TensorOptions& options) {
  return linspace(start, wrap_number(end), steps, options);
}
Tensor linspace(const Scalar& start, const Tensor& end, int64_t steps, const TensorOptions& options) {
  return linspace(wrap_number(start), end, steps, options);
}

Tensor logspace(const Scalar& start, const Scalar& end, int64_t steps, double base,
                const TensorOptions& options) {
  return named("logspace", [&] {
    TENON_CHECK(options.dtype() != kBool, "this function cannot make bools; choose a numeric dtype");
    const Tensor powers = linspace(number_in(options.dtype(), start), number_in(options.dtype(), end), steps,
                                   TensorOptions(kFloat64).device(options.device()));
    return with_grad_option(pow(base, powers).to(options.dtype()), options);
  });
}

Tensor eye(int64_t n, const TensorOptions& options) { return eye(n, n, options); }
Tensor eye(int64_t n, int64_t m, const TensorOptions& options) {
  Tensor matrix = filled("eye", {n, m}, 0, options);
  matrix.detach().diagonal().fill_(1);
  return matrix;
}

}  // namespace tenon

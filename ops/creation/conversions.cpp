// Copying, converting and filling.

#include "core/src/tensor/raw_tensor.h"
#include "ops.h"
#include "ops/support/transform_rules.h"
#include "tenon/backend.h"

namespace tenon {
namespace {

template <class Handle>
void add_kernel_everywhere(const Handle& handle, typename Handle::Kernel kernel) {
  for (int type = 0; type < detail::kMaxDeviceTypes; ++type) {
    handle.add_kernel(static_cast<DeviceType>(type), kAllDtypes, kernel);
  }
}

bool is_in_format(const Tensor& tensor, MemoryFormat format) {
  return format == MemoryFormat::Preserve ||
         (tensor.suggest_memory_format() == format && tensor.is_contiguous(format));
}

// One value may go to elements that share memory. Calls `fill` with parts of `target` in which none do.
template <class Fill>
void fill_in_parts(const Tensor& target, const Fill& fill) {
  if (target.is_contiguous() || !detail::may_overlap_itself(target.sizes(), target.strides()))
    return fill(target);
  // An expanded dimension is written once. Of overlapping windows, the shortest dimension goes slice by
  // slice.
  const auto slices_along = [&](int64_t d) { return target.stride(d) == 0 ? 1 : target.size(d); };
  int64_t dim = -1;
  for (int64_t d = 0; d < target.dim(); ++d) {
    if (target.size(d) > 1 && (dim < 0 || slices_along(d) < slices_along(dim))) dim = d;
  }
  for (int64_t i = 0; i < slices_along(dim); ++i) fill_in_parts(target.select(dim, i), fill);
}

}  // namespace

void declare_conversions() {
  // The target's old values count for nothing. The engine sums and converts the source's gradient.
  const auto overwrite_gradient = [](const auto&...) {
    return [](BackwardPass& pass) {
      if (pass.needs(0)) pass.set(0, zeros_like(pass.grad()));
      if (pass.needs(1)) pass.set(1, pass.grad());
    };
  };

  op::copy.declare({
      .name = "tenon::copy",
      .arguments = {"self", "src"},
      .traits = {.pointwise = true, .mixes_devices = true},
      .shape =
          [](const Tensor& self, const Tensor& src) {
            TENON_CHECK(detail::broadcasts_to(src.sizes(), self.sizes()),
                        "the source's shape {} does not broadcast to {}, the shape of the destination",
                        src.sizes(), self.sizes());
            TensorSpec spec = TensorSpec::like(self);
            spec.device = self.device();
            return spec;
          },
      .gradient = overwrite_gradient,
  });
  add_kernel_everywhere(op::copy, [](Tensor& out, const Tensor& /*self*/, const Tensor& src) {
    detail::copy_elements(out, src);
  });

  op::convert.declare({
      .name = "tenon::to",
      .arguments = {"self", "device", "dtype", "memory_format"},
      .shape =
          [](const Tensor& self, Device device, Dtype dtype, MemoryFormat format) {
            TensorSpec spec = format == MemoryFormat::Preserve ? TensorSpec::like(self)
                                                               : spec_in_format(self.sizes(), dtype, format);
            spec.dtype = dtype;
            spec.device = device;
            return spec;
          },
      .gradient = [](const auto&...) { return [](BackwardPass& pass) { pass.set(0, pass.grad()); }; },
  });
  add_kernel_everywhere(
      op::convert, [](Tensor& out, const Tensor& self, const auto&...) { detail::copy_elements(out, self); });

  op::fill.declare({
      .name = "tenon::fill",
      .arguments = {"self", "value"},
      .traits = {.pointwise = true},
      .shape = [](const Tensor& self, const Scalar& /*value*/) { return TensorSpec::like(self); },
      .gradient = overwrite_gradient,
  });
  add_kernel_everywhere(op::fill, [](Tensor& out, const Tensor& /*self*/, const Scalar& value) {
    detail::fill_elements(out, value);
  });

  op::convert.add_tangent_rule(
      [](const Tangents& tangents, const Tensor& self, const auto&...) { return tangents.of(self); });
  op::convert.add_batch_rule(
      [](const Batch& batch, const Tensor& self, Device device, Dtype dtype, MemoryFormat format) {
        const Tensor values = format == MemoryFormat::ChannelsLast ? batch.folded(self) : batch.stacked(self);
        return values.to(device, dtype, false, false, format);
      });
}

Tensor Tensor::to(TensorOptions options, bool /*non_blocking*/, bool copy,
                  std::optional<MemoryFormat> memory_format) const {
  TENON_CHECK(!options.requires_grad(),
              "to: the options must not set requires_grad; call requires_grad_() on the result instead");
  const Device target =
      named("to", [&] { return detail::resolve_device(options.device_opt().value_or(device())); });
  const Dtype type = options.dtype_opt().value_or(dtype());
  const MemoryFormat format =
      memory_format.value_or(options.memory_format_opt().value_or(MemoryFormat::Preserve));
  if (!copy && target == device() && type == dtype() && is_in_format(*this, format)) return *this;
  return op::convert(*this, target, type, format);
}

Tensor Tensor::to(Device device, Dtype dtype, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> memory_format) const {
  return to(TensorOptions(dtype).device(device), non_blocking, copy, memory_format);
}

Tensor Tensor::to(const Tensor& other, bool non_blocking, bool copy,
                  std::optional<MemoryFormat> memory_format) const {
  return to(other.options(), non_blocking, copy, memory_format);
}

Tensor Tensor::toType(Dtype dtype) const { return to(dtype); }
Tensor Tensor::type_as(const Tensor& other) const { return to(other); }
Tensor Tensor::cpu() const { return to(kCPU); }
Tensor Tensor::cuda() const { return is_cuda() ? *this : to(kCUDA); }

Tensor Tensor::clone(std::optional<MemoryFormat> memory_format) const {
  return op::convert(*this, device(), dtype(), memory_format.value_or(MemoryFormat::Preserve));
}

Tensor Tensor::contiguous(MemoryFormat memory_format) const {
  if (is_contiguous(memory_format)) return *this;
  TENON_CHECK(memory_format != MemoryFormat::Preserve,
              "contiguous: MemoryFormat::Preserve is not a specific layout; pass Contiguous or ChannelsLast");
  return named("contiguous", [&] { return clone(memory_format); });
}

Tensor& Tensor::copy_(const Tensor& src, bool /*non_blocking*/) const {
  op::copy.in_place(*this, src);
  return self();
}

Tensor& Tensor::fill_(const Scalar& value) const {
  fill_in_parts(*this, [&](const Tensor& part) { op::fill.in_place(part, value); });
  return self();
}

Tensor& Tensor::fill_(const Tensor& value) const {
  TENON_CHECK(value.dim() == 0, "fill_: the value must be a 0-dimensional tensor, got shape {}",
              value.sizes());
  const Tensor source = is_alias_of(value) ? value.clone() : value;
  // PyTorch refuses an expanded tensor here, and so does copy_.
  for (int64_t d = 0; d < dim(); ++d) {
    if (stride(d) == 0 && size(d) > 1) return copy_(source);
  }
  fill_in_parts(*this, [&](const Tensor& part) { part.copy_(source); });
  return self();
}

Tensor& Tensor::zero_() const { return fill_(0); }

Tensor& Tensor::operator=(const Tensor& values) && {
  copy_(values);
  return *this;
}

Tensor& Tensor::operator=(const Scalar& value) && {
  fill_(value);
  return *this;
}

}  // namespace tenon

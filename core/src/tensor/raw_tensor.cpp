#include "raw_tensor.h"

#include "core/src/dispatch/interceptor.h"
#include "layout.h"
#include "promotion.h"
#include "tenon/backend.h"

namespace tenon::detail {
namespace {

Backend& backend(const Tensor& tensor) { return tensor.impl().storage->backend(); }

Tensor allocate_checked(IntArrayRef sizes, IntArrayRef strides, int64_t extent, Dtype dtype, Device device) {
  TENON_CHECK(device.is_cpu() || backend_of(device.type()).dtypes().contains(dtype),
              "device {} does not support the dtype {}", device.type(), dtype);
  auto storage = Ref<Storage>::make(device, extent * element_size(dtype));
  return Tensor(Ref<TensorImpl>::make(std::move(storage), dtype, sizes, strides, 0));
}

// Only dense bytes cross between devices; each side converts and rearranges for itself.
void transfer(const Tensor& destination, const Tensor& source) {
  if (!destination.is_cpu() && !source.is_cpu()) {
    transfer(destination, contiguous_on_host(source, destination.dtype()));
    return;
  }
  const DimVector strides = dense_strides_like(destination);
  const auto staged = [&](const Tensor& tensor) {
    if (tensor.dtype() == destination.dtype() && same_strides(tensor.sizes(), tensor.strides(), strides)) {
      return tensor;
    }
    return allocate_strided(tensor.sizes(), strides, destination.dtype(), tensor.device());
  };
  const Tensor from = staged(source);
  const Tensor to = staged(destination);
  if (!from.is_same(source)) backend(source).copy(from, source);
  if (source.is_cpu()) {
    backend(to).upload(to, host_bytes(from));
  } else {
    backend(from).download(host_bytes(to), from);
  }
  if (!to.is_same(destination)) backend(destination).copy(destination, to);
}

}  // namespace

Tensor allocate(IntArrayRef sizes, Dtype dtype, Device device) {
  const int64_t numel = checked_numel(sizes);
  return allocate_checked(sizes, contiguous_strides(sizes), numel, dtype, device);
}

Tensor allocate_strided(IntArrayRef sizes, IntArrayRef strides, Dtype dtype, Device device) {
  return allocate_checked(sizes, strides, checked_extent(sizes, strides), dtype, device);
}

Tensor alias(const Tensor& tensor, IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  const TensorImpl& impl = tensor.impl();
  const int64_t capacity = impl.storage->size_bytes() / element_size(impl.dtype);
  const int64_t extent = checked_extent(sizes, strides);
  TENON_CHECK(offset >= 0 && (extent == 0 || offset <= capacity - extent),
              "sizes {}, strides {} and offset {} reach outside a storage of {} elements", sizes, strides,
              offset, capacity);
  auto view = Ref<TensorImpl>::make(impl.storage, impl.dtype, sizes, strides, offset);
  view->is_detached = impl.is_detached;
  return Tensor(std::move(view));
}

Tensor alias(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  const Layout& layout = impl.layout;
  auto copy = Ref<TensorImpl>::make(impl.storage, impl.dtype, layout.sizes, layout.strides, layout.offset);
  copy->is_wrapped_number = impl.is_wrapped_number;
  copy->is_detached = impl.is_detached;
  return Tensor(std::move(copy));
}

void refuse_placeholder() {
  TENON_FAIL(
      "the tensor stands for a whole batch of vmap, so its values cannot be read outside an operator, in "
      "another thread, or after vmap has returned; branches, printing and the routing of experts need a loop "
      "over the examples instead");
}

void copy_elements(const Tensor& destination, const Tensor& source) {
  if (destination.numel() == 0 || !backend(destination).holds_data()) return;
  TENON_CHECK(backend(source).holds_data(), "a tensor on {} has no values to read", source.device());
  if (is_placeholder(source) || is_placeholder(destination)) refuse_placeholder();
  Interceptor::announce_read(source, HostRead::Copy);
  const IntArrayRef sizes = destination.sizes();
  if (source.sizes() != sizes) {
    copy_elements(destination,
                  alias(source, sizes, broadcast_strides(source, sizes), source.storage_offset()));
  } else if (destination.device().type() == source.device().type()) {
    backend(destination).copy(destination, source);
  } else {
    transfer(destination, source);
  }
}

void fill_elements(const Tensor& destination, const Scalar& value) {
  value.check_fits(destination.dtype());
  if (destination.numel() > 0) backend(destination).fill(destination, value);
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy = allocate_strided(tensor.sizes(), dense_strides_like(tensor), tensor.dtype(), tensor.device());
  copy_elements(copy, tensor);
  return copy;
}

Tensor contiguous_on_host(const Tensor& tensor, Dtype dtype) {
  if (tensor.is_cpu() && tensor.is_contiguous() && tensor.dtype() == dtype) return tensor;
  Tensor copy = allocate(tensor.sizes(), dtype);
  copy_elements(copy, tensor);
  return copy;
}

Tensor wrap_number(const Scalar& value) {
  Tensor number = allocate({}, value.type());
  number.impl().is_wrapped_number = true;
  if (value.isFloatingPoint()) {
    *number.data_ptr<double>() = value.toDouble();
  } else if (value.isBoolean()) {
    *number.data_ptr<bool>() = value.toBool();
  } else {
    *number.data_ptr<int64_t>() = value.toLong();
  }
  return number;
}

}  // namespace tenon::detail

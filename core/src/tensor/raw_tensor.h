// Making, filling and copying tensors below the operators: no dispatch, no autograd, no version count.
#pragma once

#include "tenon/tensor.h"

namespace tenon::detail {

/// Uninitialised and contiguous.
Tensor allocate(IntArrayRef sizes, Dtype dtype, Device device = kCPU);
Tensor allocate_strided(IntArrayRef sizes, IntArrayRef strides, Dtype dtype, Device device = kCPU);

/// The sizes of all the storages that this thread has ever made, added up.
int64_t bytes_allocated_by_thread();

/// Other elements of the same storage. Throws if they lie outside it.
Tensor alias(const Tensor& tensor, IntArrayRef sizes, IntArrayRef strides, int64_t offset);
/// The same elements under a new handle.
Tensor alias(const Tensor& tensor);

/// Whether this thread made the tensor's storage since the serial number was `first_serial`.
inline bool is_made_since(const Tensor& tensor, uint64_t first_serial) {
  return tensor.impl().storage->serial() - first_serial < Storage::next_serial() - first_serial;
}

/// See Storage::is_placeholder.
inline bool is_placeholder(const Tensor& tensor) { return tensor.impl().storage->is_placeholder; }
[[noreturn]] void refuse_placeholder();

/// `source` is broadcast and converted, and may be on any device. The two must not overlap.
void copy_elements(const Tensor& destination, const Tensor& source);
void fill_elements(const Tensor& destination, const Scalar& value);

/// The same values in memory of their own, in the same order.
Tensor copy_of(const Tensor& tensor);

/// `tensor` itself if it is contiguous, of `dtype` and on the CPU, or else such a copy.
Tensor contiguous_on_host(const Tensor& tensor, Dtype dtype);

/// The first element of a CPU tensor, unchecked.
inline char* host_bytes(const Tensor& tensor) {
  const TensorImpl& impl = tensor.impl();
  return static_cast<char*>(impl.storage->handle()) + impl.layout.offset * element_size(impl.dtype);
}

}  // namespace tenon::detail

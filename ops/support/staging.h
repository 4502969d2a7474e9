// Bringing tensors into the layout and dtype that a kernel works on, on any device.
#pragma once

#include <functional>

#include "tenon/tensor.h"

namespace tenon {

/// `tensor` with the layout and dtype that a kernel reads, copied only if need be. Absent stays absent.
Tensor staged(const Tensor& tensor, MemoryFormat format, Dtype dtype);
inline Tensor contiguous(const Tensor& tensor, Dtype dtype = kFloat32) {
  return staged(tensor, MemoryFormat::Contiguous, dtype);
}
inline Tensor channels_last(const Tensor& tensor, Dtype dtype = kFloat32) {
  return staged(tensor, MemoryFormat::ChannelsLast, dtype);
}

/// Has `kernel` write a tensor of that layout and dtype: `out` itself if it is one, else one copied to it.
void write_staged(const Tensor& out, MemoryFormat format, Dtype dtype,
                  const std::function<void(const Tensor&)>& kernel);

}  // namespace tenon

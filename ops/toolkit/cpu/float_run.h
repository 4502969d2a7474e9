// Staging a 16-bit tensor one task at a time. Widening all of it first would take twice its memory again.
#pragma once

#include "core/src/cpu/strided_copy.h"
#include "kernel_support.h"

namespace tenon::cpu {

/// Elements `first` to before `first + count` of a tensor's memory as floats: in place, or else a copy.
class FloatRun {
 public:
  FloatRun(const Tensor& tensor, int64_t first, int64_t count)
      : stored_(elements<char>(tensor) + first * tensor.element_size()),
        dtype_(tensor.dtype()),
        copy_(dtype_ == kFloat32 ? Tensor() : detail::allocate({count}, kFloat32)) {}

  const float* read() const {
    if (copy_.defined()) detail::converter(kFloat32, dtype_)(data(), 1, stored_, 1, copy_.numel());
    return data();
  }

  /// What is put here reaches the tensor by `write`.
  float* data() const { return copy_.defined() ? elements(copy_) : reinterpret_cast<float*>(stored_); }
  void write() const {
    if (copy_.defined()) detail::converter(dtype_, kFloat32)(stored_, 1, data(), 1, copy_.numel());
  }

 private:
  char* stored_;
  Dtype dtype_;
  Tensor copy_;
};

}  // namespace tenon::cpu

#pragma once

#include <concepts>
#include <utility>

#include "tenon/tensor.h"

namespace tenon::nn {
class Buffer;
class Parameter;
}  // namespace tenon::nn

namespace tenon::detail {

/// Every live Parameter and Buffer is registered in a global table, so that a module can detect members that
/// its TENON_FIELDS omits.
void enter_member(nn::Parameter& parameter) noexcept;
void enter_member(nn::Buffer& buffer) noexcept;
void remove_member(const void* address) noexcept;

}  // namespace tenon::detail

namespace tenon::nn {

/// A tensor that a module learns. Assigning one Parameter to another ties them. A plain Tensor cannot be
/// assigned, because an optimizer would keep updating the old tensor.
class Parameter : public Tensor {
 public:
  /// Creates an undefined parameter, such as the bias of a layer that has no bias.
  Parameter() noexcept { tenon::detail::enter_member(*this); }
  Parameter(std::nullopt_t /*absent*/) : Parameter() {}
  /// Creates a parameter that shares the memory of `values`, but not its autograd history.
  explicit Parameter(const Tensor& values, bool requires_grad = true);

  Parameter(const Parameter& other) noexcept : Parameter() { *this = other; }
  Parameter(Parameter&& other) noexcept : Parameter() { *this = std::move(other); }
  Parameter& operator=(const Parameter&) = default;
  Parameter& operator=(Parameter&&) noexcept = default;
  ~Parameter() { tenon::detail::remove_member(this); }
  // The compiler quotes the line of a deleted function, so the trailing comment tells the user what to do.
  template <std::same_as<Tensor> T>
  void operator=(const T&) = delete;  // use copy_ under NoGradGuard, or assign nn::Parameter(tensor)
};

struct BufferOptions {
  /// Whether state_dict() includes the buffer.
  bool persistent = true;
  /// Whether Module::to leaves the buffer's dtype unchanged.
  bool keeps_dtype = false;
  /// Whether Module::to converts the buffer to float32 when a 16-bit float is requested. A running average
  /// needs this option, because 16 bits would lose its small updates.
  bool at_least_float32 = false;
};

/// A tensor that a module keeps and moves between devices, but does not learn.
class Buffer : public Tensor {
 public:
  Buffer() noexcept : Buffer(Tensor()) {}
  Buffer(std::nullopt_t /*absent*/) : Buffer() {}
  Buffer(Tensor values, BufferOptions options = {}) noexcept : Tensor(std::move(values)), options_(options) {
    tenon::detail::enter_member(*this);
  }

  Buffer(const Buffer& other) noexcept : Buffer(other, other.options_) {}
  Buffer(Buffer&& other) noexcept : Buffer() { *this = std::move(other); }
  Buffer& operator=(const Buffer&) = default;
  Buffer& operator=(Buffer&&) noexcept = default;
  ~Buffer() { tenon::detail::remove_member(this); }

  /// Replaces the tensor, and keeps this buffer's options.
  template <std::derived_from<Tensor> T>
  Buffer& operator=(const T& values) {
    Tensor::operator=(values);
    return *this;
  }

  bool persistent() const { return options_.persistent; }
  bool keeps_dtype() const { return options_.keeps_dtype; }
  bool at_least_float32() const { return options_.at_least_float32; }

 private:
  BufferOptions options_;
};

}  // namespace tenon::nn

#pragma once

#include <concepts>
#include <utility>

#include "tenon/tensor.h"

namespace tenon::nn {
class Module;
class Parameter;
}  // namespace tenon::nn

namespace tenon::detail {

/// Note [Unlisted members]: C++ cannot list a struct's members. So every Parameter, and every module that has
/// fields, enters its address in one table while it lives, and parameters() looks there for any that lie
/// inside a module whose TENON_FIELDS forgot them.
void enter_member(const void* address, const nn::Parameter* parameter, const nn::Module* module) noexcept;
void remove_member(const void* address) noexcept;

}  // namespace tenon::detail

namespace tenon::nn {

/// A tensor that a module learns. Assigning one Parameter to another ties them; a plain Tensor cannot be
/// assigned, since an optimizer would go on updating the old one.
class Parameter : public Tensor {
 public:
  /// Absent, like the bias of a layer without one.
  Parameter() noexcept { tenon::detail::enter_member(this, this, nullptr); }
  Parameter(std::nullopt_t /*absent*/) : Parameter() {}
  /// Shares the memory of `values`, but none of its history.
  explicit Parameter(const Tensor& values, bool requires_grad = true);

  Parameter(const Parameter& other) noexcept : Parameter() { *this = other; }
  Parameter(Parameter&& other) noexcept : Parameter() { *this = std::move(other); }
  Parameter& operator=(const Parameter&) = default;
  Parameter& operator=(Parameter&&) noexcept = default;
  ~Parameter() { tenon::detail::remove_member(this); }
  // The compiler shows the line of a deleted function, so this one says what is wrong.
  template <std::same_as<Tensor> T>
  void operator=(const T&) = delete;  // use copy_ under NoGradGuard, or assign nn::Parameter(tensor)
};

struct BufferOptions {
  /// Whether state_dict() holds it.
  bool persistent = true;
  /// Whether Module::to leaves its dtype alone, as for a value whose small updates 16 bits would lose.
  bool keeps_dtype = false;
};

/// A tensor that a module keeps and moves between devices, but does not learn.
class Buffer : public Tensor {
 public:
  Buffer() = default;
  Buffer(std::nullopt_t /*absent*/) {}
  Buffer(Tensor values, BufferOptions options = {}) : Tensor(std::move(values)), options_(options) {}

  /// Keeps the options.
  template <std::derived_from<Tensor> T>
  Buffer& operator=(const T& values) {
    Tensor::operator=(values);
    return *this;
  }

  bool persistent() const { return options_.persistent; }
  bool keeps_dtype() const { return options_.keeps_dtype; }

 private:
  BufferOptions options_;
};

}  // namespace tenon::nn

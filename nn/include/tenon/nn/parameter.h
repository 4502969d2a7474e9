#pragma once

#include <utility>

#include "tenon/tensor.h"

namespace tenon::nn {

/// A tensor that a module learns. Assigning one Parameter to another ties them; a plain Tensor cannot be
/// assigned, since an optimizer would go on updating the old one.
class Parameter : public Tensor {
 public:
  /// Absent, like the bias of a layer without one.
  Parameter() = default;
  Parameter(std::nullopt_t /*absent*/) {}
  /// Shares the memory of `values`, but none of its history.
  explicit Parameter(const Tensor& values, bool requires_grad = true);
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

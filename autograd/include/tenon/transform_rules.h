// What an operator's or a Function's own rules for `vmap` and `jvp` are given. See docs/transforms.md.
#pragma once

#include "tenon/tensor.h"

namespace tenon {

namespace detail {
class Batching;
class ForwardMode;
}  // namespace detail

namespace func {

/// The examples of a `vmap`. A rule's arguments have the shapes of one example, and it computes on the
/// tensors that `stacked` and `folded` give for them, or on those arguments that do not vary.
class Batch {
 public:
  explicit Batch(const detail::Batching& transform) : transform_(transform) {}

  int64_t size() const;
  /// Whether the argument differs from example to example.
  bool varies(const Tensor& argument) const;
  /// The argument of every example, as [batch size, ...]. An undefined tensor stays undefined.
  Tensor stacked(const Tensor& argument) const;
  /// The same for an argument [N, ...], as [batch size * N, ...].
  Tensor folded(const Tensor& argument) const;

  /// For Tenon's own use.
  const detail::Batching& transform() const { return transform_; }

 private:
  const detail::Batching& transform_;
};

/// The tangents of a call's arguments under `jvp`, and the call's outputs.
class Tangents {
 public:
  Tangents(const detail::ForwardMode& transform, TensorList outputs)
      : transform_(transform), outputs_(outputs) {}

  /// The argument's tangent, or an undefined tensor if it has none.
  Tensor of(const Tensor& argument) const;
  /// The argument's tangent, or zeros if it has none.
  Tensor or_zeros(const Tensor& argument) const;
  const Tensor& output(size_t index = 0) const { return outputs_.at(index); }

 private:
  const detail::ForwardMode& transform_;
  TensorList outputs_;
};

}  // namespace func

namespace detail {

/// Whether this thread is inside a `vmap` or a `jvp`.
bool is_transforming();

}  // namespace detail
}  // namespace tenon

// What an operator's gradient rule works with. A rule runs just before the forward kernel: it saves what it
// will need through a Recorder, and returns the function that later computes the gradients in a BackwardPass.
//
// Inputs are numbered by counting the tensors among the arguments, absent ones and those in lists included.
#pragma once

#include <functional>

#include "tenon/detail/small_vector.h"
#include "tenon/tensor.h"

namespace tenon {

namespace detail {
struct BackwardTask;
struct Node;
class Engine;
class FunctionCall;
class Recording;
}  // namespace detail

/// A ticket for a saved tensor. Capture these, never tensors: what a ticket stands for is freed after the
/// backward pass, and checked for writes in between.
class Saved {
 public:
  /// Stands for an undefined tensor.
  Saved() = default;

 private:
  friend class Recorder;
  friend class BackwardPass;
  explicit Saved(size_t index) : index_(static_cast<int32_t>(index)) {}

  int32_t index_ = -1;
};

/// The forward half of a gradient rule.
class Recorder {
 public:
  /// Whether that input requires a gradient.
  bool needs(size_t input) const;
  /// Keeps `tensor` as it is now.
  Saved save(const Tensor& tensor);
  /// Keeps `tensor` only if `input` requires a gradient.
  Saved save_for(size_t input, const Tensor& tensor) { return needs(input) ? save(tensor) : Saved(); }
  /// Keeps an output, once the kernel has made it.
  Saved save_output(size_t output = 0);
  /// Declares that no gradient flows through that output. Integer outputs need no such mark.
  void mark_non_differentiable(size_t output) { constant_outputs_.push_back(output); }

 private:
  friend class detail::FunctionCall;
  friend class detail::Recording;
  Recorder(detail::Node& node, const Tensor* overwritten) : node_(node), overwritten_(overwritten) {}

  detail::Node& node_;
  const Tensor* overwritten_;  // by an in-place call, or null
  detail::SmallVector<size_t, 2> constant_outputs_;
};

/// The backward half of a gradient rule. Computing with operators makes second derivatives work.
class BackwardPass {
 public:
  /// Whether this pass wants the gradient of that input. Each one wanted must be set.
  bool needs(size_t input) const { return input < inputs_.size() && inputs_[input].needed; }
  /// The shape of an input whose gradient is needed.
  IntArrayRef input_sizes(size_t input) const;

  /// The gradient of an output: zeros if nothing used it. Do not write to it.
  const Tensor& grad(size_t output = 0);
  /// Whether nothing else can see that gradient, so that the rule may overwrite it after all.
  bool owns_grad(size_t output = 0);
  /// False if nothing used that output.
  bool has_grad(size_t output) const { return output < grads_.size() && grads_[output].defined(); }

  /// The tensor that a ticket stands for. Throws if it has been freed or written to since.
  Tensor operator[](Saved saved) const;

  /// For an operator that is linear in pieces, whose gradient does not read its inputs. Returns `gradient`,
  /// through which a second pass gives those inputs zeros, where it would otherwise find them unused.
  Tensor without_curvature(Tensor gradient) const;

  /// Gives an input its gradient. The engine sums it over broadcast dimensions and converts it to the
  /// input's dtype and device. An undefined tensor means that nothing flows there.
  void set(size_t input, Tensor gradient);
  /// In place of `set`, for a rule that reaches few of an input's elements. Returns the gradient that the
  /// input has received so far, zeros at first, to which the rule must only add, in place.
  Tensor running_sum(size_t input);

 private:
  friend class detail::Engine;

  struct Input {
    bool needed = false;
    bool given = false;
    Tensor gradient = {};
  };

  BackwardPass(detail::BackwardTask& task, detail::Node& node, detail::SmallVector<Tensor, 1>& grads)
      : task_(task), node_(node), grads_(grads) {}

  detail::BackwardTask& task_;
  detail::Node& node_;
  detail::SmallVector<Tensor, 1>& grads_;
  detail::SmallVector<Input, 3> inputs_;
};

/// What a gradient rule returns.
using Backward = std::function<void(BackwardPass&)>;

}  // namespace tenon

// The interface for an operator's gradient rule. A rule runs just before the forward kernel. It saves the
// tensors that it will need through a Recorder, and returns a function that later computes the gradients
// through a BackwardPass.
//
// Inputs are numbered by counting the tensor arguments, including absent optional tensors and
// the tensors inside lists.
#pragma once

#include <functional>

#include "tenon/detail/small_vector.h"
#include "tenon/tensor.h"

namespace tenon {

namespace detail {
struct BackwardTask;
struct Node;
class Engine;
class ForwardMode;
class FunctionCall;
class Recording;
}  // namespace detail

/// A handle to a tensor saved for the backward pass. A rule must capture these handles and never tensors,
/// because a saved tensor is freed after the backward pass and is checked for in-place modification.
class Saved {
 public:
  /// Refers to an undefined tensor.
  Saved() = default;

 private:
  friend class Recorder;
  friend class BackwardPass;
  explicit Saved(size_t index) : index_(static_cast<int32_t>(index)) {}

  int32_t index_ = -1;
};

/// Saves what a gradient rule needs during the forward pass.
class Recorder {
 public:
  /// Whether input number `input` requires a gradient.
  bool needs(size_t input) const;
  /// Saves `tensor` with its current value.
  Saved save(const Tensor& tensor);
  /// Saves `tensor` only if input number `input` requires a gradient.
  Saved save_for(size_t input, const Tensor& tensor) { return needs(input) ? save(tensor) : Saved(); }
  /// Saves output number `output`, once the kernel has produced it.
  Saved save_output(size_t output = 0);
  /// Declares that no gradient flows through output number `output`. Integer outputs need not be marked.
  void mark_non_differentiable(size_t output) { constant_outputs_.push_back(output); }

 private:
  friend class detail::ForwardMode;
  friend class detail::FunctionCall;
  friend class detail::Recording;
  Recorder(detail::Node& node, const Tensor* overwritten) : node_(node), overwritten_(overwritten) {}

  detail::Node& node_;
  const Tensor* overwritten_;  // the tensor that an in-place call overwrites, or null
  detail::SmallVector<size_t, 2> constant_outputs_;
};

/// Gives a gradient rule its incoming gradients and saved tensors, and receives the gradients of the inputs.
/// A rule that computes with operators supports second derivatives automatically.
class BackwardPass {
 public:
  /// Whether this pass needs the gradient of input number `input`. The rule must set every needed gradient.
  bool needs(size_t input) const { return input < inputs_.size() && inputs_[input].needed; }
  /// The shape of an input whose gradient is needed.
  IntArrayRef input_sizes(size_t input) const;

  /// Returns the gradient of an output, which is zeros if the output was unused. Do not modify it,
  /// unless `owns_grad` is true.
  const Tensor& grad(size_t output = 0);
  /// Whether nothing else refers to the output's gradient, in which case the rule may overwrite it.
  bool owns_grad(size_t output = 0);
  /// Whether the output received a gradient. False if the output was unused.
  bool has_grad(size_t output) const { return output < grads_.size() && grads_[output].defined(); }

  /// Returns a saved tensor. Throws if it has been freed, or modified in place since it was saved.
  Tensor operator[](Saved saved) const;

  /// Returns `gradient`, connected to the operator's inputs so that a second backward pass gives them zero
  /// gradients instead of reporting them as unused. Use it in a piecewise linear operator, whose gradient
  /// does not read the inputs.
  Tensor without_curvature(Tensor gradient) const;

  /// Sets the gradient of an input. The engine sums the gradient over broadcast dimensions, and converts it
  /// to the input's dtype and device. An undefined tensor means that no gradient flows to the input.
  void set(size_t input, Tensor gradient);
  /// An alternative to `set` for a rule that touches only a few of an input's elements. Returns the gradient
  /// that the input has accumulated so far, which starts as zeros. The rule may only add to it, in place.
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

/// The function that a gradient rule returns, which runs in the backward pass.
using Backward = std::function<void(BackwardPass&)>;

}  // namespace tenon

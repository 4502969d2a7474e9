// The rules of linear, conv2d and batch_norm that their fused forms share.
#pragma once

#include <algorithm>

#include "rules.h"
#include "tenon/grad_mode.h"
#include "window.h"

namespace tenon {

inline bool needs_gradient(std::initializer_list<const Tensor*> inputs) {
  return GradMode::is_enabled() && std::ranges::any_of(inputs, [](const Tensor* input) {
           return input->defined() && input->requires_grad();
         });
}

TensorSpec linear_shape(const Tensor& input, const Tensor& weight, const OptionalTensor& bias);
double linear_flops(const Tensor& input, const Tensor& weight);

TensorSpec conv2d_shape(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                        const Window& window, int64_t groups);
double conv2d_flops(const Tensor& input, const Tensor& weight, const OptionalTensor& bias,
                    const Window& window, int64_t groups);
/// Channels-last if either is.
MemoryFormat format_of(const Tensor& a, const Tensor& b);
Window window_of(const Tensor& weight, IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation);

/// These two save what they need, and later set the gradients of inputs 0 to 2: the input, weight and bias.
class LinearGradient {
 public:
  LinearGradient(Recorder& recorder, const Tensor& input, const Tensor& weight)
      : input_(recorder.save_for(1, input)), weight_(recorder.save_for(0, weight)) {}
  void set(BackwardPass& pass, const Tensor& grad) const;

 private:
  Saved input_;
  Saved weight_;
};

class ConvolutionGradient {
 public:
  ConvolutionGradient(Recorder& recorder, const Tensor& input, const Tensor& weight, const Window& window,
                      int64_t groups);
  void set(BackwardPass& pass, const Tensor& upstream) const;

 private:
  Saved input_;
  Saved weight_;
  MemoryFormat format_;
  MemoryFormat input_format_;
  Window window_;
  int64_t groups_;
};

/// Reads only the shape, dtype and device of `input`.
void check_batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                      const BatchNormFuncOptions& options);
/// Toward the mean and the biased variance of `input`.
void move_running_statistics(const Tensor& running_mean, const Tensor& running_var, const Tensor& input,
                             const Tensor& mean, const Tensor& variance, double momentum);

}  // namespace tenon

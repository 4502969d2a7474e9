// Weight norm and spectral norm. Each wraps a Linear layer or a convolution, and computes the layer's weight
// from other tensors at every call. The state dict keys are those of torch.nn.utils.parametrizations, and the
// keys of the older torch.nn.utils functions load too.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "tenon/nn/module.h"

namespace tenon::nn {

/// What the two norms share: the layer's bias, and the way to call the layer.
class WeightParametrization : public Module {
 public:
  Parameter bias;
  TENON_FIELDS(bias)

  /// Computes the weight, as a call does.
  virtual Tensor weight() const = 0;

 protected:
  /// Takes the bias of a layer with these parameters.
  WeightParametrization(const Parameter& layer_weight, Parameter& layer_bias);

  /// Throws if `layer` has parameters left.
  void take_settings_of(const Module& layer);
  /// Like lend_to, but for good, and with the weight of evaluation mode.
  void give_to(Module& layer, Parameter& layer_weight, Parameter& layer_bias);
  /// Returns `call()`, during which `layer` has this module's weight, bias, mode and memory format.
  Tensor lend_to(Module& layer, Parameter& layer_weight, Parameter& layer_bias,
                 const std::function<Tensor()>& call) const;

 private:
  struct Turns;
  std::shared_ptr<Turns> turns_;
};

struct WeightNormOptions {
  /// Each slice along this dimension has its own length. If it is absent or -1, the whole weight has one.
  std::optional<int64_t> dim = 0;
};

/// The weight is `g * v / norm(v)`. It starts equal to the layer's weight.
class WeightNormBase : public WeightParametrization {
 public:
  Parameter g;  ///< "parametrizations.weight.original0", or "weight_g"
  Parameter v;  ///< "parametrizations.weight.original1", or "weight_v"

  Tensor weight() const override;
  void translate_state(StateDict& state, const std::string& prefix) const override;

 protected:
  WeightNormBase(Parameter& layer_weight, Parameter& layer_bias, const WeightNormOptions& options);

 private:
  Tensor lengths() const;
  static void list_tensors(Module& module, detail::Fields& fields);

  std::optional<int64_t> dim_;
  detail::FieldRegistration registration_{*this, list_tensors};
};

struct SpectralNormOptions {
  int64_t n_power_iterations = 1;
  double eps = 1e-12;
  /// The dimension of the outputs. By default it is 1 for a transposed convolution, and otherwise 0.
  std::optional<int64_t> dim = {};
};

/// The weight is `original` over its largest singular value. In training mode, each call first improves the
/// singular vectors `u` and `v` by power iteration.
class SpectralNormBase : public WeightParametrization {
 public:
  Parameter original;  ///< "parametrizations.weight.original", or "weight_orig"
  Buffer u;            ///< "parametrizations.weight.0._u", or "weight_u"
  Buffer v;            ///< "parametrizations.weight.0._v", or "weight_v"

  Tensor weight() const override;
  void translate_state(StateDict& state, const std::string& prefix) const override;

 protected:
  SpectralNormBase(Parameter& layer_weight, Parameter& layer_bias, const SpectralNormOptions& options);

 private:
  Tensor as_matrix() const;
  void iterate(const Tensor& matrix, int64_t count) const;
  static void list_tensors(Module& module, detail::Fields& fields);

  int64_t iterations_;
  double eps_;
  int64_t dim_;
  detail::FieldRegistration registration_{*this, list_tensors};
};

/// A layer whose weight `Norm` computes. Threads that call one such module at the same time take turns.
template <class Norm, class Layer>
class Parametrized : public Norm {
 public:
  Parametrized(Layer layer, const auto& options)
      : Norm(layer.weight, layer.bias, options), layer_(std::move(layer)) {
    this->take_settings_of(layer_);
  }

  Tensor operator()(const Tensor& input) const {
    return this->lend_to(layer_, layer_.weight, layer_.bias, [&] { return layer_(input); });
  }
  /// For a transposed convolution.
  Tensor operator()(const Tensor& input, IntArrayRef output_size) const {
    return this->lend_to(layer_, layer_.weight, layer_.bias, [&] { return layer_(input, output_size); });
  }
  std::string extra_repr() const override { return layer_.extra_repr(); }

  /// Returns the plain layer with the weight that evaluation mode would use, which is faster for inference.
  Layer remove_parametrization() && {
    this->give_to(layer_, layer_.weight, layer_.bias);
    return std::move(layer_);
  }

 private:
  /// It has parameters only during a call.
  mutable Layer layer_;
  TENON_LEAVE_OUT(layer_)
};

template <class Layer>
using WeightNorm = Parametrized<WeightNormBase, Layer>;
template <class Layer>
using SpectralNorm = Parametrized<SpectralNormBase, Layer>;

/// Both take the layer as a temporary or with std::move: `nn::weight_norm(nn::Conv1d(80, 512, 7))`.
template <std::derived_from<Module> Layer>
WeightNorm<Layer> weight_norm(Layer layer, const WeightNormOptions& options = {}) {
  return {std::move(layer), options};
}
template <std::derived_from<Module> Layer>
SpectralNorm<Layer> spectral_norm(Layer layer, SpectralNormOptions options = {}) {
  constexpr bool kIsTransposed = requires { layer.output_padding; };
  if (kIsTransposed && !options.dim) options.dim = 1;
  return {std::move(layer), options};
}

}  // namespace tenon::nn

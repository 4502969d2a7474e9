#include "tenon/nn/parametrizations.h"

#include <mutex>

#include "autograd/src/call/autocasting.h"
#include "layer_support.h"
#include "nn/src/module/module_tree.h"
#include "ops/support/rules.h"

namespace tenon::nn {
namespace {

std::string key_of(const char* name) { return std::string("parametrizations.weight.") + name; }

void rename_old_key(StateDict& state, const std::string& prefix, const char* old_name, const char* name) {
  if (!state.contains(prefix + old_name) || state.contains(prefix + key_of(name))) return;
  const Tensor values = state.at(prefix + old_name);
  state.erase(prefix + old_name);
  state[prefix + key_of(name)] = values;
}

void copy_settings(Module& target, const Module& source) {
  using detail::ModuleAccess;
  if (ModuleAccess::training(target) != source.is_training()) target.train(source.is_training());
  if (const bool channels_last = ModuleAccess::channels_last(source);
      ModuleAccess::channels_last(target) != channels_last)
    target.to(channels_last ? MemoryFormat::ChannelsLast : MemoryFormat::Contiguous);
}

// Puts a tensor in a parameter's place for a scope, and leaves the place empty.
class Loan {
 public:
  Loan(Tensor& place, const Tensor& tensor) : place_(place) { place_ = tensor; }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { place_.reset(); }

 private:
  Tensor& place_;
};

}  // namespace

struct WeightParametrization::Turns {
  std::mutex mutex;
};

WeightParametrization::WeightParametrization(const Parameter& layer_weight, Parameter& layer_bias)
    : bias(std::exchange(layer_bias, {})), turns_(std::make_shared<Turns>()) {
  TENON_CHECK(layer_weight.defined() && layer_weight.dim() >= 2,
              "weight norm and spectral norm need a weight of at least two dimensions that is not quantised");
}

void WeightParametrization::take_settings_of(const Module& layer) {
  TENON_CHECK(layer.parameters().empty(),
              "weight norm and spectral norm need a layer whose only parameters are a weight and a bias");
  copy_settings(*this, layer);
}

void WeightParametrization::give_to(Module& layer, Parameter& layer_weight, Parameter& layer_bias) {
  copy_settings(layer, *this);
  eval();
  layer_weight = Parameter(weight(), parameters().back().requires_grad());
  layer_bias = bias;
}

Tensor WeightParametrization::lend_to(Module& layer, Parameter& layer_weight, Parameter& layer_bias,
                                      const std::function<Tensor()>& call) const {
  TENON_CHECK(turns_ != nullptr, "this module has been moved from");
  return reported([&] {
    const std::scoped_lock lock(turns_->mutex);
    copy_settings(layer, *this);
    const Loan lent_weight(layer_weight, weight());
    const Loan lent_bias(layer_bias, bias);
    return call();
  }());
}

WeightNormBase::WeightNormBase(Parameter& layer_weight, Parameter& layer_bias,
                               const WeightNormOptions& options)
    : WeightParametrization(layer_weight, layer_bias), v(std::exchange(layer_weight, {})) {
  if (options.dim.value_or(-1) != -1)
    dim_ = named("weight_norm", [&] { return wrap_dim(*options.dim, v.dim()); });
  const NoGradGuard no_grad;
  g = Parameter(lengths().to(v.dtype()), v.requires_grad());
}

Tensor WeightNormBase::lengths() const {
  if (!dim_) return widen(v).norm();
  DimVector others;
  for (int64_t d = 0; d < v.dim(); ++d) {
    if (d != *dim_) others.push_back(d);
  }
  return widen(v).norm(2, others, true);
}

Tensor WeightNormBase::weight() const { return (v * (g / lengths())).to(v.dtype()); }

void WeightNormBase::translate_state(StateDict& state, const std::string& prefix) const {
  rename_old_key(state, prefix, "weight_g", "original0");
  rename_old_key(state, prefix, "weight_v", "original1");
}

void WeightNormBase::list_tensors(Module& module, detail::Fields& fields) {
  auto& self = static_cast<WeightNormBase&>(module);
  detail::add_field(fields, key_of("original0"), self.g, false);
  detail::add_field(fields, key_of("original1"), self.v, false);
}

SpectralNormBase::SpectralNormBase(Parameter& layer_weight, Parameter& layer_bias,
                                   const SpectralNormOptions& options)
    : WeightParametrization(layer_weight, layer_bias),
      original(std::exchange(layer_weight, {})),
      iterations_(options.n_power_iterations),
      eps_(options.eps),
      dim_(named("spectral_norm", [&] { return wrap_dim(options.dim.value_or(0), original.dim()); })) {
  TENON_CHECK(iterations_ > 0, "spectral_norm: n_power_iterations must be positive, got {}", iterations_);
  const detail::NoAutocast no_autocast;
  const Tensor matrix = as_matrix().detach();
  u = original.new_empty({matrix.size(0)});
  v = original.new_empty({matrix.size(1)}).normal_();
  constexpr int64_t kFirstIterations = 15;
  iterate(matrix, kFirstIterations);
}

Tensor SpectralNormBase::as_matrix() const { return widen(original).movedim(dim_, 0).flatten(1); }

void SpectralNormBase::iterate(const Tensor& matrix, int64_t count) const {
  const auto unit = [&](const Tensor& x) { return x / x.norm().clamp_min(eps_); };
  for (int64_t i = 0; i < count; ++i) {
    u.copy_(unit(matrix.mv(widen(v))));
    v.copy_(unit(matrix.t().mv(widen(u))));
  }
}

Tensor SpectralNormBase::weight() const {
  const detail::NoAutocast no_autocast;
  const Tensor matrix = as_matrix();
  if (is_training()) iterate(matrix.detach(), iterations_);
  // The graph keeps copies, since a second call before the backward pass overwrites the vectors.
  const auto copy_of = [&](const Tensor& vector) { return vector.to(matrix.dtype(), false, true); };
  return (original / copy_of(u).dot(matrix.mv(copy_of(v)))).to(original.dtype());
}

void SpectralNormBase::translate_state(StateDict& state, const std::string& prefix) const {
  rename_old_key(state, prefix, "weight_orig", "original");
  rename_old_key(state, prefix, "weight_u", "0._u");
  rename_old_key(state, prefix, "weight_v", "0._v");
}

void SpectralNormBase::list_tensors(Module& module, detail::Fields& fields) {
  auto& self = static_cast<SpectralNormBase&>(module);
  detail::add_field(fields, key_of("original"), self.original, false);
  detail::add_field(fields, key_of("0._u"), self.u, false);
  detail::add_field(fields, key_of("0._v"), self.v, false);
}

}  // namespace tenon::nn

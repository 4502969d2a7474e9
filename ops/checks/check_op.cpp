#include "tenon/check_op.h"

#include <algorithm>
#include <ostream>

#include "batched_loop.h"
#include "comparison.h"
#include "core/src/dispatch/dispatch.h"
#include "ops/transforms/forward_mode.h"
#include "tenon/autograd.h"
#include "tenon/gradcheck.h"
#include "tenon/ops.h"

namespace tenon {
namespace {

using detail::message;
using Tensors = std::vector<Tensor>;

double tolerance_for(Dtype dtype) {
  if (dtype == kFloat64) return 1e-12;
  if (dtype == kFloat32) return 4e-6;
  return dtype == kFloat16 ? 2e-3 : 1.6e-2;  // two units in the last place
}

void append(Tensors& all, const Tensors& more) { all.insert(all.end(), more.begin(), more.end()); }

Tensors tensors_in(const Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) return tensor->defined() ? Tensors{*tensor} : Tensors();
  return value.get_if<Tensors>() ? *value.get_if<Tensors>() : Tensors();
}

Tensors tensors_in(const OpSample& sample) {
  Tensors all;
  for (const Value& value : sample) append(all, tensors_in(value));
  return all;
}

Tensors variables_in(const OpSample& sample) {
  Tensors variables = tensors_in(sample);
  std::erase_if(variables, [](const Tensor& t) { return !t.requires_grad(); });
  return variables;
}

OpSample with_tensors(OpSample sample, const Tensors& replacements) {
  auto next = replacements.begin();
  for (Value& value : sample) {
    Tensors tensors = tensors_in(value);
    for (Tensor& tensor : tensors) tensor = *next++;
    if (!tensors.empty()) value = value.isTensor() ? Value(tensors[0]) : Value(tensors);
  }
  return sample;
}

// The sample with fresh leaves in place of its tensors.
OpSample changed(const OpSample& sample, const std::function<Tensor(const Tensor&)>& change) {
  Tensors tensors = tensors_in(sample);
  for (Tensor& tensor : tensors)
    tensor = change(tensor.detach().clone()).detach().requires_grad_(tensor.requires_grad());
  return with_tensors(sample, tensors);
}

OpSample copy_of(const OpSample& sample) { return changed(sample, std::identity()); }

OpSample in_dtype(const OpSample& sample, Dtype dtype) {
  return changed(sample, [=](const Tensor& t) { return t.is_floating_point() ? t.to(dtype) : t; });
}

OpSample on_device(OpSample sample, Device device) {
  for (Value& value : sample) value = value.get_if<Device>() ? Value(device) : value;
  return changed(sample, [=](const Tensor& t) { return t.to(device); });
}

// Tensors that a call made or touched, each with a name for messages.
using Named = std::vector<std::pair<std::string, Tensor>>;

// Throws unless `fault_of` finds nothing in any pair.
void compare(const Named& actual, const Named& expected,
             const std::function<std::string(const Tensor&, const Tensor&)>& fault_of) {
  TENON_CHECK(actual.size() == expected.size(), "the operator gave {} tensors, expected {}", actual.size(),
              expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string fault = fault_of(actual[i].second, expected[i].second);
    TENON_CHECK(fault.empty(), "{}: {}", actual[i].first, fault);
  }
}

void compare_values(const Named& actual, const Named& expected, double tolerance) {
  compare(actual, expected,
          [=](const Tensor& a, const Tensor& b) { return detail::difference(a, b, tolerance); });
}

std::string layout_of(const Tensor& tensor) {
  return message("{} of shape {} and strides {}", {tensor.dtype(), tensor.sizes(), tensor.strides()});
}

// Each check takes a copy of a sample in one dtype, and throws at the first fault.
class Checker {
 public:
  Checker(const Operator& op, const CheckOpOptions& options) : op_(op), options_(options) {}

  bool runs_in(Dtype dtype) const {
    return op_.has_reference() || op_.traits().view || op_.has_kernel(kCPU, dtype);
  }

  void coverage(const std::vector<OpSample>& samples) const {
    TENON_CHECK(op_.gradient_kind() != GradientKind::Undeclared,
                "the operator declares neither a gradient nor kNotDifferentiable");
    const auto has_empty = [](const OpSample& sample) {
      const Tensors tensors = tensors_in(sample);
      return tensors.empty() || std::ranges::any_of(tensors, [](const Tensor& t) { return t.numel() == 0; });
    };
    TENON_CHECK(std::ranges::any_of(samples, has_empty),
                "no sample has an empty tensor; add a sample in which a tensor has no elements");
    const auto has_variable = [](const OpSample& sample) { return !variables_in(sample).empty(); };
    TENON_CHECK(
        op_.gradient_kind() == GradientKind::NotDifferentiable || std::ranges::any_of(samples, has_variable),
        "the operator is differentiable, but no sample has a tensor that requires grad");
  }

  void values(const OpSample& sample, Dtype dtype) const {
    // Each dtype takes its own bits from a random stream.
    const bool own_bits = op_.traits().random && !op_.has_reference();
    const OpSample exact = in_dtype(sample, own_bits ? dtype : kFloat64);
    const Named actual = effects_of(sample);
    const detail::ForceReference down_to_primitives;
    compare_values(actual, effects_of(exact, op_.has_reference()), tolerance_for(dtype));
  }

  void effects(const OpSample& sample, Dtype /*dtype*/) const {
    const auto checked_effects = [&](bool by_reference) {
      const OpSample given = copy_of(sample);
      Named effects = effects_of(given, by_reference);
      compare(arguments_of(given, true), arguments_of(sample, true),
              [&](const Tensor& now, const Tensor& before) {
                const bool same = detail::difference(now, before, 0).empty();
                return same ? ""
                            : message("the {} wrote to it, undeclared",
                                      {by_reference ? "reference" : "operator"});
              });
      return effects;
    };
    const Named by_kernel = checked_effects(false);
    compare(by_kernel, checked_effects(op_.has_reference()), [](const Tensor& a, const Tensor& b) {
      return a.dtype() == b.dtype() ? ""
                                    : message("it is {}, but the reference gives {}", {a.dtype(), b.dtype()});
    });
  }

  void strides(const OpSample& sample, Dtype dtype) const {
    for (const auto restride : {detail::with_gaps, detail::in_reverse_order}) {
      compare_values(effects_of(changed(sample, restride)), effects_of(copy_of(sample)),
                     tolerance_for(dtype));
      compare_values(gradients_of(changed(sample, restride)), gradients_of(copy_of(sample)),
                     tolerance_for(dtype));
    }
  }

  void derivatives(const OpSample& sample, Dtype /*dtype*/) const {
    const Tensors variables = variables_in(sample);
    if (variables.empty()) return;
    const bool recorded = differentiable_outputs(sample).defined();
    TENON_CHECK(!recorded || op_.gradient_kind() != GradientKind::NotDifferentiable,
                "the operator is declared not differentiable, but an output requires grad");
    TENON_CHECK(recorded || op_.gradient_kind() != GradientKind::Rule,
                "the operator has a gradient rule, but no output requires grad");
    // Without a graph, the finite differences must be zero.
    const auto f = [&](const Tensors& /*nudged in place*/) {
      return recorded ? differentiable_outputs(sample)
                      : ArrayRef<Tensor>(op_.call(sample)).at(0).to(kFloat64);
    };
    const GradcheckOptions strict{.atol = 1e-7, .rtol = 1e-6};
    const GradcheckResult first = gradcheck(f, variables, strict);
    TENON_CHECK(first, "the first derivative {}", first);
    if (!recorded || !options_.second_derivatives) return;
    const GradcheckResult second = gradgradcheck(f, variables, strict);
    TENON_CHECK(second, "the second derivative {}", second);
  }

  void forward_mode(const OpSample& sample, Dtype /*dtype*/) const {
    const Tensors variables = variables_in(sample);
    if (variables.empty() || !differentiable_outputs(sample).defined()) return;
    const auto f = [&](const Tensors& /*nudged in place*/) { return differentiable_outputs(sample); };
    const GradcheckOptions options{.atol = 1e-7,
                                   .rtol = 1e-6,
                                   .check_forward_ad = options_.second_derivatives || op_.has_reference(),
                                   .check_batched_grad = true,
                                   .fast_mode = true};
    const GradcheckResult first = gradcheck(f, variables, options);
    TENON_CHECK(first, "the first derivative {}", first);
    if (!options_.second_derivatives) return;
    const GradcheckResult second = gradgradcheck(f, variables, options);
    TENON_CHECK(second, "the second derivative {}", second);
    // Without a graph, the backward pass runs other operators than those just checked.
    compare_values(tangents_of_gradients(sample, false), tangents_of_gradients(sample, true), 1e-9);
  }

  void batching(const OpSample& sample, Dtype dtype) const {
    if (op_.traits().data_dependent_shape || !op_.traits().writes.empty()) return;
    const Tensors tensors = tensors_in(sample);
    const auto f = [&](const Tensors& given) {
      Tensors outputs = op_.call(with_tensors(sample, given));
      std::erase_if(outputs, [](const Tensor& output) { return !output.defined(); });
      return outputs;
    };
    for (size_t chosen = 0; !tensors.empty() && chosen <= tensors.size(); ++chosen) {
      std::vector<bool> varies(tensors.size(), chosen == tensors.size());
      if (chosen < tensors.size()) varies[chosen] = true;
      const std::string fault = detail::difference_from_loop(f, tensors, varies, tolerance_for(dtype));
      TENON_CHECK(fault.empty(), "over {}, {}",
                  chosen < tensors.size() ? message("tensor {}", {chosen}) : "all tensors", fault);
    }
  }

  void float32_gradients(const OpSample& sample, Dtype dtype) const {
    const OpSample exact = in_dtype(sample, kFloat64);
    compare_values(gradients_of(sample), gradients_of(exact), tolerance_for(dtype));
  }

  void meta(const OpSample& sample, Dtype /*dtype*/) const {
    if (op_.traits().data_dependent_shape) return;
    const auto same_layout = [](const Tensor& shape, const Tensor& real) {
      if (!shape.is_meta()) return message("it is on {}", {shape.device()});
      const bool same = layout_of(shape) == layout_of(real);
      return same ? "" : message("it is {}, but on the CPU {}", {layout_of(shape), layout_of(real)});
    };
    compare(effects_of(on_device(sample, kMeta)), effects_of(copy_of(sample)), same_layout);
    compare(gradients_of(on_device(sample, kMeta)), gradients_of(sample), same_layout);
  }

  void other_device(const OpSample& sample, Dtype dtype) const {
    const Device device = empty({0}, *options_.device).device();  // with its index
    const auto same_values = [&](const Tensor& there, const Tensor& here) {
      if (there.device() != device) return message("it is on {}", {there.device()});
      // Integers give float32 results whatever dtype the sample is converted to.
      return detail::difference(
          there, here, tolerance_for(dtype == kFloat64 && here.dtype() == kFloat32 ? kFloat32 : dtype));
    };
    compare(effects_of(on_device(sample, device)), effects_of(copy_of(sample)), same_values);
    compare(gradients_of(on_device(sample, device)), gradients_of(sample), same_values);
  }

 private:
  Named arguments_of(const OpSample& sample, bool only_read = false) const {
    Named named;
    for (size_t i = 0; i < sample.size(); ++i) {
      const std::string& name = op_.arguments().at(i);
      if (only_read && std::ranges::count(op_.traits().writes, name) > 0) continue;
      for (const Tensor& tensor : tensors_in(sample[i])) named.emplace_back("'" + name + "'", tensor);
    }
    return named;
  }

  // The outputs, then the arguments as the call left them. Gradients are off, so that kernels do run.
  Named effects_of(const OpSample& sample, bool by_reference = false) const {
    const NoGradGuard no_grad;
    const Tensors outputs = by_reference ? op_.call_reference(sample) : op_.call(sample);
    Named effects;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].defined()) effects.emplace_back(message("output {}", {i}), outputs[i]);
    }
    for (auto& argument : arguments_of(sample)) effects.push_back(std::move(argument));
    return effects;
  }

  // The outputs that take a gradient, as one vector; undefined if none does.
  Tensor differentiable_outputs(const OpSample& sample) const {
    Tensors flat;
    for (const Tensor& output : op_.call(sample)) {
      if (output.requires_grad()) flat.push_back(output.flatten());
    }
    return flat.empty() ? Tensor() : cat(flat);
  }

  Named tangents_of_gradients(const OpSample& sample, bool create_graph) const {
    detail::ForwardMode forward;
    for (const Tensor& variable : variables_in(sample))
      forward.set_tangent(variable, variable.detach().cos());
    Named named = gradients_of(sample, create_graph);
    for (auto& [name, gradient] : named) {
      name.insert(0, "the tangent of ");
      const Tensor tangent = forward.tangent_of(gradient);
      gradient = tangent.defined() ? tangent : zeros_like(gradient);
    }
    return named;
  }

  Named gradients_of(const OpSample& sample, bool create_graph = false) const {
    const Tensors variables = variables_in(sample);
    const Tensor outputs = variables.empty() ? Tensor() : differentiable_outputs(sample);
    if (!outputs.defined()) return {};
    const Tensor weights = (arange(outputs.numel(), kFloat64) + 1).sin().to(outputs);
    const Tensors gradients =
        autograd::grad({outputs}, variables, {weights}, create_graph, create_graph, true);
    Named named;
    for (const auto& [name, argument] : arguments_of(sample)) {
      if (!argument.requires_grad()) continue;
      const Tensor& gradient = gradients[named.size()];
      named.emplace_back("the gradient of " + name, gradient.defined() ? gradient : zeros_like(argument));
    }
    return named;
  }

  const Operator& op_;
  const CheckOpOptions& options_;
};

struct Plan {
  OpCheck check;
  const char* name;
  void (Checker::*run)(const OpSample&, Dtype) const;
  DtypeSet dtypes;
  bool needs_float64;  // as the yardstick
};

constexpr Plan kPlans[] = {
    {OpCheck::Values, "values", &Checker::values, kFloatingDtypes, true},
    {OpCheck::Effects, "effects", &Checker::effects, {kFloat64, kFloat32, kBFloat16}, false},
    {OpCheck::Strides, "strides", &Checker::strides, {kFloat32, kFloat64}, false},
    {OpCheck::Derivatives, "derivatives", &Checker::derivatives, kFloat64, true},
    {OpCheck::Float32Gradients, "gradients", &Checker::float32_gradients, kFloat32, true},
    {OpCheck::Meta, "kMeta", &Checker::meta, kFloat64, false},
    {OpCheck::OtherDevice, "other device", &Checker::other_device, kFloatingDtypes, false},
    {OpCheck::ForwardMode, "forward mode", &Checker::forward_mode, kFloat64, true},
    {OpCheck::Batching, "vmap", &Checker::batching, kFloat64, true},
};

}  // namespace

CheckOpResult check_op(const Operator& op, const std::vector<OpSample>& samples,
                       const CheckOpOptions& options) {
  TENON_CHECK(!samples.empty(), "check_op: there are no samples for {}", op.name());
  TENON_CHECK(options.device || options.only != OpCheck::OtherDevice,
              "check_op: the OtherDevice check needs a device to compare with; set options.device");
  const AutoGradMode recording(true);
  const Checker checker(op, options);
  CheckOpResult result{.name = op.name()};
  const auto attempt = [&](const std::string& place, const std::function<void()>& body) {
    try {
      body();
    } catch (const std::exception& error) {
      result.failures.push_back(place + ": " + error.what());
    }
  };

  std::vector<Dtype> dtypes;
  for (const Dtype dtype : options.dtypes) {
    TENON_CHECK(is_floating_point(dtype), "check_op: the dtypes must be floating point, got {}", dtype);
    (checker.runs_in(dtype) ? dtypes : result.skipped).push_back(dtype);
  }
  const bool has_float64 = std::ranges::count(dtypes, kFloat64) > 0;
  if (!has_float64) {
    result.failures.emplace_back(
        "values and derivatives are judged in float64, so it needs a reference or a kernel for that");
  }
  if (options.only.value_or(OpCheck::Coverage) == OpCheck::Coverage) {
    attempt("coverage", [&] { checker.coverage(samples); });
  }
  for (const Plan& plan : kPlans) {
    if (options.only.value_or(plan.check) != plan.check || (plan.needs_float64 && !has_float64)) continue;
    if (plan.check == OpCheck::Strides && options.reads_strides) continue;
    if (plan.check == OpCheck::OtherDevice && !options.device) continue;
    for (size_t i = 0; i < samples.size(); ++i) {
      for (const Dtype dtype : dtypes) {
        if (!plan.dtypes.contains(dtype)) continue;
        attempt(message("{}, sample {}, {}", {plan.name, i, dtype}),
                [&] { (checker.*plan.run)(in_dtype(samples[i], dtype), dtype); });
      }
    }
  }
  return result;
}

std::string to_string(const CheckOpResult& result) {
  std::string text = result.name + (result ? " passed" : " failed");
  for (size_t i = 0; i < result.skipped.size(); ++i) {
    text += message("{}{}", {i == 0 ? "; it does not run in " : ", ", result.skipped[i]});
  }
  for (const std::string& failure : result.failures) text += "\n  " + failure;
  return text;
}

std::ostream& operator<<(std::ostream& out, const CheckOpResult& result) { return out << to_string(result); }

}  // namespace tenon

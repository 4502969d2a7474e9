// The generic test: every check here runs on every sample of every built-in operator.

#include <algorithm>

#include "checks.h"
#include "samples.h"
#include "sealed_device.h"

namespace tenon::test {
namespace {

using Tensors = std::vector<Tensor>;
using Change = std::function<Tensor(const Tensor&)>;

double tolerance_for(Dtype dtype) {
  if (dtype == kFloat64) return 1e-12;
  if (dtype == kFloat32) return 4e-6;
  return dtype == kFloat16 ? 2e-3 : 1.6e-2;  // two units in the last place
}

Tensors tensors_in(const Value& value) {
  if (const auto* tensor = value.get_if<Tensor>()) return {*tensor};
  return value.get_if<Tensors>() ? *value.get_if<Tensors>() : Tensors();
}

Tensors tensors_in(const Sample& sample) {
  Tensors all;
  for (const Value& value : sample) std::ranges::copy(tensors_in(value), std::back_inserter(all));
  return all;
}

// The sample with fresh leaves in place of its tensors.
Sample changed(Sample sample, const Change& change) {
  for (Value& value : sample) {
    Tensors tensors = tensors_in(value);
    for (Tensor& tensor : tensors) {
      tensor = change(tensor.detach().clone()).detach().requires_grad_(tensor.requires_grad());
    }
    if (!tensors.empty()) value = value.get_if<Tensor>() ? Value(tensors[0]) : Value(tensors);
  }
  return sample;
}

Sample in_dtype(const Sample& sample, Dtype dtype) {
  return changed(sample, [=](const Tensor& t) { return t.is_floating_point() ? t.to(dtype) : t; });
}

Sample on_device(Sample sample, Device device) {
  for (Value& value : sample) value = value.get_if<Device>() ? Value(device) : value;
  return changed(sample, [=](const Tensor& t) { return t.to(device); });
}

// The outputs, then the arguments as the call left them. Gradients are off, so that kernels do run.
Tensors effects_of(const Operator& op, const Sample& original, bool by_reference = false) {
  const Sample sample = op.traits().writes.empty() ? original : changed(original, std::identity());
  const NoGradGuard no_grad;
  Tensors effects = by_reference ? op.call_reference(sample) : op.call(sample);
  std::ranges::copy(tensors_in(sample), std::back_inserter(effects));
  return effects;
}

Tensors variables_in(const Sample& sample) {
  Tensors variables = tensors_in(sample);
  std::erase_if(variables, [](const Tensor& t) { return !t.requires_grad(); });
  return variables;
}

// The outputs that take a gradient, as one vector; undefined if none does.
Tensor differentiable_outputs(const Operator& op, const Sample& sample) {
  Tensors flat;
  for (const Tensor& output : op.call(sample)) {
    if (output.requires_grad()) flat.push_back(output.flatten());
  }
  return flat.empty() ? Tensor() : cat(flat);
}

Tensors gradients_of(const Operator& op, const Sample& sample) {
  const Tensor outputs = differentiable_outputs(op, sample);
  if (!outputs.defined()) return {};
  const Tensor weights = (arange(outputs.numel(), kFloat64) + 1).sin().to(outputs);
  const Tensors variables = variables_in(sample);
  Tensors gradients = autograd::grad({outputs}, variables, {weights}, false, false, true);
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = gradients[i].defined() ? gradients[i] : zeros_like(variables[i]);
  }
  return gradients;
}

void check_all_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  REQUIRE(actual.size() == expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK_CLOSE(actual[i], expected[i], tolerance);
  }
}

// Tests declare operators of their own, under other namespaces.
std::vector<const Operator*> builtins() {
  std::vector<const Operator*> all = list_operators();
  std::erase_if(all, [](const Operator* op) { return !op->name().starts_with("tenon::"); });
  return all;
}

void for_each_sample(const std::function<void(const Operator&, const Sample&)>& check) {
  for (const auto& entry : builtin_samples()) {
    for (size_t index = 0; index < entry.second.samples.size(); ++index) {
      INFO(entry.first, ", sample ", index);
      CHECK_NOTHROW(check(find_operator(entry.first), entry.second.samples[index]));
    }
  }
}

// Empty if the operator is ready for the checks below.
std::string gap_in(const Operator& op, const std::vector<Sample>& samples) {
  if (op.gradient_kind() == GradientKind::Undeclared) {
    return "declares neither a gradient nor the lack of one";
  }
  if (samples.empty()) return "has no samples";
  const auto has_empty = [](const Sample& sample) {
    const Tensors tensors = tensors_in(sample);
    return tensors.empty() || std::ranges::any_of(tensors, [](const Tensor& t) { return t.numel() == 0; });
  };
  if (std::ranges::none_of(samples, has_empty)) return "has no sample with an empty tensor";
  const bool differentiable = op.gradient_kind() != GradientKind::NotDifferentiable;
  const auto has_variable = [](const Sample& sample) { return !variables_in(sample).empty(); };
  return differentiable && std::ranges::none_of(samples, has_variable) ? "has no sample that requires grad"
                                                                       : "";
}

}  // namespace

TEST_SUITE_BEGIN("registry_walk");

TEST_CASE("every operator has samples, and a gradient or a declared lack of one") {
  for (const Operator* op : builtins()) {
    CAPTURE(op->name());
    const auto found = builtin_samples().find(op->name());
    CHECK(gap_in(*op, found == builtin_samples().end() ? std::vector<Sample>() : found->second.samples) ==
          "");
  }
  CHECK(builtins().size() == builtin_samples().size());

  const Op<Tensor(const Tensor&)> forgetful(
      {.name = "walk::forgetful", .arguments = {"x"}, .shape = TensorSpec::like});
  CHECK(gap_in(forgetful.entry(), {{variable({0})}}) == "declares neither a gradient nor the lack of one");
  CHECK(gap_in(find_operator("tenon::exp"), {}) == "has no samples");
}

TEST_CASE("kernels agree with the float64 reference, in every dtype and on every SIMD target") {
  on_each_simd_target([] {
    for_each_sample([](const Operator& op, const Sample& original) {
      for (const Dtype dtype : {kFloat64, kFloat32, kFloat16, kBFloat16}) {
        CAPTURE(dtype);
        const Sample sample = in_dtype(original, dtype);
        // Each dtype takes its own bits from a random stream.
        const Sample exact = op.traits().random && !op.has_reference() ? sample : in_dtype(sample, kFloat64);
        check_all_close(effects_of(op, sample), effects_of(op, exact, op.has_reference()),
                        tolerance_for(dtype));
      }
    });
  });
}

TEST_CASE("references give the kernels' dtypes, and leave their inputs alone") {
  for_each_sample([](const Operator& op, const Sample& original) {
    for (const Dtype dtype : {kFloat32, kBFloat16}) {
      const Sample sample = in_dtype(original, dtype);
      const Tensors before = tensors_in(changed(sample, std::identity()));
      const Tensors effects = effects_of(op, sample);
      const Tensors by_reference = effects_of(op, sample, op.has_reference());
      for (size_t i = 0; i < effects.size(); ++i) CHECK(effects[i].dtype() == by_reference[i].dtype());
      check_all_close(tensors_in(sample), before, 0);
    }
  });
}

TEST_CASE("strides change neither results nor gradients") {
  for_each_sample([](const Operator& op, const Sample& original) {
    if (builtin_samples().at(op.name()).reads_strides) return;
    for (const Dtype dtype : {kFloat32, kFloat64}) {
      const Sample sample = in_dtype(original, dtype);
      for (const auto restride : {with_gaps, in_reverse_order}) {
        const Sample strided = changed(sample, restride);
        const Tensors expected = effects_of(op, sample);
        const NoGradGuard no_grad;
        Tensors effects = op.call(strided);
        std::ranges::copy(tensors_in(strided), std::back_inserter(effects));
        check_all_close(effects, expected, tolerance_for(dtype));
        if (!op.traits().writes.empty()) continue;
        const AutoGradMode recording(true);
        check_all_close(gradients_of(op, strided), gradients_of(op, sample), tolerance_for(dtype));
      }
    }
  });
}

TEST_CASE("first and second derivatives match finite differences") {
  for_each_sample([](const Operator& op, const Sample& sample) {
    const Tensors variables = variables_in(sample);
    if (variables.empty()) return;
    const bool recorded = differentiable_outputs(op, sample).defined();
    if (op.gradient_kind() == GradientKind::NotDifferentiable) CHECK(!recorded);
    if (op.gradient_kind() == GradientKind::Rule) CHECK(recorded);
    // Without a graph, the finite differences must be zero.
    const auto f = [&](const Tensors& /*nudged in place*/) {
      return recorded ? differentiable_outputs(op, sample) : op.call(sample)[0].to(kFloat64);
    };
    const GradcheckOptions strict{.atol = 1e-7, .rtol = 1e-6};
    CHECK(gradcheck(f, variables, strict));
    if (recorded) CHECK(gradgradcheck(f, variables, strict));
  });
}

TEST_CASE("float32 gradients, which run on the fast kernels, match float64's") {
  on_each_simd_target([] {
    for_each_sample([](const Operator& op, const Sample& original) {
      if (variables_in(original).empty()) return;
      const Sample sample = in_dtype(original, kFloat32);
      check_all_close(gradients_of(op, sample), gradients_of(op, in_dtype(sample, kFloat64)),
                      tolerance_for(kFloat32));
    });
  });
}

TEST_CASE("kMeta gives the CPU's shapes, strides and dtypes, forward and backward") {
  for_each_sample([](const Operator& op, const Sample& sample) {
    if (op.traits().data_dependent_shape) {
      return CHECK_ERROR(op.call(on_device(sample, kMeta)), "depends on the values");
    }
    Tensors real = effects_of(op, sample);
    Tensors shapes = effects_of(op, on_device(sample, kMeta));
    if (!variables_in(sample).empty()) {
      std::ranges::copy(gradients_of(op, sample), std::back_inserter(real));
      std::ranges::copy(gradients_of(op, on_device(sample, kMeta)), std::back_inserter(shapes));
    }
    REQUIRE(shapes.size() == real.size());
    for (size_t i = 0; i < real.size(); ++i) {
      CHECK(shapes[i].is_meta());
      CHECK(shapes[i].sizes() == real[i].sizes());
      CHECK(shapes[i].strides() == real[i].strides());
      CHECK(shapes[i].dtype() == real[i].dtype());
    }
  });
}

TEST_CASE("every reference ends in the primitives: a device with those alone matches the CPU") {
  for_each_sample([](const Operator& op, const Sample& original) {
    const Sample sample = in_dtype(original, kFloat32);
    const Sample sealed = on_device(sample, sealed_device());
    const Tensors effects = effects_of(op, sealed);
    for (const Tensor& effect : effects) CHECK(effect.device() == sealed_device());
    check_all_close(effects, effects_of(op, sample), tolerance_for(kFloat32));
    if (!variables_in(sample).empty()) {
      check_all_close(gradients_of(op, sealed), gradients_of(op, sample), tolerance_for(kFloat32));
    }
  });
}

TEST_CASE("the manual lists exactly the primitives") {
  const std::string manual = read_file(TENON_SOURCE_DIR "/docs/architecture.md");
  const size_t start = manual.find("The primitives are");
  REQUIRE(start != std::string::npos);
  const std::string paragraph = manual.substr(start, manual.find('.', start) - start);
  int64_t primitives = 0;
  for (const Operator* op : builtins()) {
    // Every back end gets copy, to and fill from its Backend, so kMeta has those too.
    if (op->has_reference() || op->traits().view || op->has_kernel(kMeta, kFloat32)) continue;
    CAPTURE(op->name());
    CHECK(paragraph.find("`" + op->name().substr(7) + "`") != std::string::npos);
    ++primitives;
  }
  CHECK(std::ranges::count(paragraph, '`') == 2 * primitives);
}

TEST_SUITE_END();

}  // namespace tenon::test

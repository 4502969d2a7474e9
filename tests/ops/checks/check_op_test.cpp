// check_op on an operator into which one fault after another is planted.

#include "checks.h"

namespace tenon::test {
namespace {

enum class Fault : uint8_t {
  None,
  WrongValue,
  OnlyBFloat16,
  IgnoresStrides,
  WritesInput,
  FailsOnEmpty,
  ReferenceDtype,
  WrongGradient,
  DetachedGradient,
  Float32Gradient,
  ReadsValues,
};

Tensor cube_reference(const Tensor& x, Fault fault) {
  const Tensor wide = x.to(kFloat64);
  return (wide * wide * wide).to(fault == Fault::ReferenceDtype ? kFloat64 : x.dtype());
}

void cube_kernel(Tensor& out, const Tensor& x, Fault fault) {
  TENON_CHECK(fault != Fault::FailsOnEmpty || x.numel() > 0, "nothing to do");
  out.copy_(cube_reference(fault == Fault::IgnoresStrides ? x.as_strided(x.sizes(), out.strides()) : x,
                           Fault::None));
  if (fault == Fault::WrongValue && x.dtype() == kFloat32) out.mul_(1.0001);
  if (fault == Fault::OnlyBFloat16 && x.dtype() == kBFloat16) out.mul_(1.1);
  if (fault == Fault::WritesInput) x.detach().zero_();
}

Backward cube_gradient(Recorder& recorder, const Tensor& x, Fault fault) {
  return [x = recorder.save(x), fault](BackwardPass& pass) {
    const Tensor input = fault == Fault::DetachedGradient ? pass[x].detach() : pass[x];
    if (fault == Fault::ReadsValues) input.sum().item();
    const bool wrong =
        fault == Fault::WrongGradient || (fault == Fault::Float32Gradient && input.dtype() == kFloat32);
    pass.set(0, pass.grad() * input * input * (wrong ? 3.001 : 3));
  };
}

using Cube = Op<Tensor(const Tensor&, Fault)>;

Cube declare_cube(const std::string& name, bool with_reference, DtypeSet dtypes) {
  Cube::Declaration declaration = {
      .name = name,
      .arguments = {"x", "fault"},
      .shape = [](const Tensor& x, Fault /*fault*/) { return TensorSpec::like(x); },
      .gradient = cube_gradient};
  if (with_reference) declaration.reference = cube_reference;
  return Cube(declaration).add_kernel(kCPU, dtypes, cube_kernel);
}

std::vector<OpSample> samples_with(Fault fault) {
  return {{tensor({{0.5, -1.0, 2.0}, {1.5, 0.25, -0.75}}, requires_grad()), fault}, {variable({0}), fault}};
}

CheckOpResult check_cube(Fault fault, const CheckOpOptions& options = {}) {
  static const Cube cube = declare_cube("planted::cube", true, kAllDtypes);
  return check_op(cube, samples_with(fault), options);
}

void check_reports(const CheckOpResult& result, const std::string& part) {
  INFO(result);
  CHECK(!result);
  CHECK(to_string(result).find(part) != std::string::npos);
}

}  // namespace

TEST_SUITE_BEGIN("ops");

TEST_CASE("check_op passes a sound operator, and finds and names each planted fault") {
  CHECK(to_string(check_cube(Fault::None)) == "planted::cube passed");
  check_reports(check_cube(Fault::WrongValue),
                "values, sample 0, float32: output 0: element 1 of shape [2, 3]");
  check_reports(check_cube(Fault::OnlyBFloat16), "values, sample 0, bfloat16: output 0");
  check_reports(check_cube(Fault::IgnoresStrides), "strides, sample 0, float64: output 0");
  check_reports(check_cube(Fault::WritesInput), "effects, sample 0, float32: 'x': the operator wrote to it");
  check_reports(check_cube(Fault::FailsOnEmpty), "sample 1, float32: planted::cube: nothing to do");
  check_reports(check_cube(Fault::ReferenceDtype), "it is bfloat16, but the reference gives float64");
  check_reports(check_cube(Fault::WrongGradient),
                "derivatives, sample 0, float64: the first derivative failed");
  check_reports(check_cube(Fault::DetachedGradient),
                "derivatives, sample 0, float64: the second derivative failed");
  check_reports(check_cube(Fault::Float32Gradient), "gradients, sample 0, float32: the gradient of 'x'");
  check_reports(check_cube(Fault::ReadsValues), "kMeta, sample 0");
}

TEST_CASE("check_op's options leave out what they name, and nothing else") {
  CHECK(check_cube(Fault::DetachedGradient, {.second_derivatives = false}));
  CHECK(!check_cube(Fault::WrongGradient, {.second_derivatives = false}));
  CHECK(check_cube(Fault::OnlyBFloat16, {.dtypes = {kFloat64, kFloat32, kFloat16}}));
  CHECK(check_cube(Fault::IgnoresStrides, {.reads_strides = true}));
  CHECK(check_cube(Fault::WrongGradient, {.only = OpCheck::Values}));
  check_reports(check_cube(Fault::None, {.device = kMeta}), "other device, sample 0");
}

TEST_CASE("check_op says what it could not check") {
  const Cube in_double = declare_cube("planted::in_double", false, {kFloat32, kFloat64});
  CHECK(to_string(check_op(in_double, samples_with(Fault::None))) ==
        "planted::in_double passed; it does not run in float16, bfloat16");
  check_reports(check_op(declare_cube("planted::in_float", false, kFloat32), samples_with(Fault::None)),
                "judged in float64");
  check_reports(check_op(in_double, {{variable({2}), Fault::None}}), "no sample has an empty tensor");
  check_reports(check_op(in_double, {{ones({0}), Fault::None}}), "no sample has a tensor that requires grad");
  check_reports(check_op(in_double, {{variable({0}), 1}}), "argument 1, 'fault', must be");
  CHECK_ERROR(check_op(in_double, {}), "check_op:", "no samples");

  const Op<Tensor(const Tensor&)> forgetful(
      {.name = "planted::forgetful", .arguments = {"x"}, .shape = TensorSpec::like});
  check_reports(check_op(forgetful, {{variable({0})}}), "neither a gradient");
}

TEST_SUITE_END();

}  // namespace tenon::test

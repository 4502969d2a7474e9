#include "formula_kernels.h"

#include "ops.h"
#include "ops/support/rules.h"
#include "tenon/backend.h"

namespace tenon {
namespace {

void apply(FormulaId formula, Dtype promoted, const Tensor& out, ArrayRef<const Tensor*> inputs,
           const FormulaParameters& parameters) {
  if (out.numel() == 0) return;
  const auto driver = out.impl().storage->backend().service<FormulaDriver>();
  driver(formula, detail::widened(promoted), out, inputs, parameters);
}

// Sorts an operator's arguments into tensors and constants.
struct Arguments {
  void add(const Tensor& tensor) { inputs[input_count++] = &tensor; }
  void add(double constant) { parameters[parameter_count++] = constant; }

  std::array<const Tensor*, 3> inputs = {};
  FormulaParameters parameters = {};
  size_t input_count = 0;
  size_t parameter_count = 0;
};

template <class... Args>
[[gnu::noinline]] void run(FormulaId formula, const Tensor& out, const Args&... args) {
  Arguments arguments;
  (arguments.add(args), ...);
  apply(formula, out.dtype(), out, {arguments.inputs.data(), arguments.input_count}, arguments.parameters);
}

// Both sides are first rounded to the promoted dtype, as in PyTorch: a float16 tensor can equal 0.1.
void run_rounded(FormulaId formula, const Tensor& out, const Tensor& a, const Tensor& b) {
  const Dtype dtype = result_type(a, b);
  const bool as_they_are = dtype == detail::widened(dtype);
  const Tensor left = as_they_are ? a : a.to(dtype);
  // A quotient's divisor is an exception if it is a single number.
  const bool exact_divisor = (formula == FormulaId::TruncDivide || formula == FormulaId::FloorDivide) &&
                             is_floating_point(dtype) && b.numel() == 1;
  const Tensor right = as_they_are || exact_divisor ? b : b.to(dtype);
  apply(formula, dtype, out, {&left, &right}, {});
}

template <FormulaId kFormula, class... Args>
void run_formula(Tensor& out, Args... args) {
  // A sum of integers wraps around to the same value whether its operands do so first or not. These do not.
  if constexpr (kFormula == FormulaId::Maximum || kFormula == FormulaId::Minimum ||
                kFormula == FormulaId::Pow) {
    if (!out.is_floating_point()) return run_rounded(kFormula, out, args...);
  }
  run(kFormula, out, args...);
}

template <FormulaId kFormula, class... Args>
void add_formula(DeviceType type, const Op<Tensor(Args...)>& handle) {
  handle.add_kernel(type, kAllDtypes, run_formula<kFormula, Args...>);
}

void add_kernel(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha) {
  const bool unscaled = out.dtype() == kBool ? alpha.toBool() : alpha.toDouble() == 1;
  if (unscaled) return run(FormulaId::Add, out, a, b);
  run(FormulaId::AddScaled, out, a, b, detail::wrap_number(alpha));
}

void sub_kernel(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha) {
  alpha.toDouble() == 1 ? run(FormulaId::Sub, out, a, b) : add_kernel(out, a, b, -alpha);
}

void masked_fill_kernel(Tensor& out, const Tensor& self, const Tensor& mask, const Scalar& value) {
  run(FormulaId::Where, out, mask, scalar_tensor(value, self.dtype()), self);
}

void prelu_kernel(Tensor& out, const Tensor& self, const Tensor& weight) {
  run(FormulaId::Prelu, out, self, slopes_for(self, weight));
}

void clamp_kernel(Tensor& out, const Tensor& self, const OptionalTensor& min, const OptionalTensor& max) {
  const Tensor x = self.to(out.dtype());
  if (min.defined() && max.defined())
    return run(FormulaId::ClampBetween, out, x, min.to(out.dtype()), max.to(out.dtype()));
  run(min.defined() ? FormulaId::Maximum : FormulaId::Minimum, out, x,
      (min.defined() ? min : max).to(out.dtype()));
}

}  // namespace

void add_formula_kernels(DeviceType type, FormulaDriver driver) {
  detail::backend_of(type).offer<FormulaDriver>(driver);
#define TENON_ADD_PLAIN(name, Formula) add_formula<FormulaId::Formula>(type, op::name);
#define TENON_ADD_BACKWARD(name, Formula) \
  add_formula<FormulaId::Formula##Backward>(type, op::name##_backward);
#define TENON_ADD_ROUNDED(name, Formula) \
  op::name.add_kernel(                   \
      type, kAllDtypes,                  \
      +[](Tensor& out, const Tensor& a, const Tensor& b) { run_rounded(FormulaId::Formula, out, a, b); });
  TENON_FOR_EACH_UNARY_FORMULA(TENON_ADD_PLAIN)
  TENON_FOR_EACH_UNARY_FORMULA(TENON_ADD_BACKWARD)
  TENON_FOR_EACH_PLAIN_FORMULA(TENON_ADD_PLAIN)
  TENON_FOR_EACH_COMPARISON(TENON_ADD_ROUNDED)
  TENON_FOR_EACH_EXACT_OP(TENON_ADD_ROUNDED)
  TENON_ADD_ROUNDED(trunc_divide, TruncDivide)
  op::add.add_kernel(type, kAllDtypes, add_kernel);
  op::sub.add_kernel(type, kAllDtypes, sub_kernel);
  op::prelu.add_kernel(type, kFloatingDtypes, prelu_kernel);
  op::clamp_between.add_kernel(type, kAllDtypes, clamp_kernel);
  op::masked_fill.add_kernel(type, kAllDtypes, masked_fill_kernel);
}

}  // namespace tenon

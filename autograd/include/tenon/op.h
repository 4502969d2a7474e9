#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tenon/detail/typed_call.h"
#include "tenon/gradient.h"
#include "tenon/operator.h"
#include "tenon/transform_rules.h"

namespace tenon {

/// As an operator's gradient: while gradients are recorded, run the reference and differentiate that.
inline constexpr GradientKind kThroughReference = GradientKind::ThroughReference;
/// As an operator's gradient: its outputs never require one.
inline constexpr GradientKind kNotDifferentiable = GradientKind::NotDifferentiable;

/// A typed handle to an operator. One declaration gives it dispatch, autograd, kMeta, profiling and a name
/// to be called by; see docs/adding-operators.md.
///
/// The result is a Tensor, a tuple or vector of them, or void. Autograd sees the arguments that are a Tensor,
/// an OptionalTensor or a TensorList; any other argument is an opaque value, and must not hide a tensor that
/// needs a gradient.
template <class Result, class... Args>
class Op<Result(Args...)> {
  using Results = detail::Results<Result>;

 public:
  /// Fills the outputs, which come first and are allocated as the shape rule says.
  using Kernel = detail::Callback<typename Results::template Kernel<Args...>>;

  /// A rule, `(Recorder&, Args...) -> Backward`, or kThroughReference, or kNotDifferentiable.
  struct Gradient {
    using Rule = detail::Callback<Backward(Recorder&, Args...)>;
    Gradient(GradientKind kind) : kind(kind) {}
    template <class Function>
      requires(!std::is_same_v<Function, Gradient>)
    Gradient(Function function) : kind(GradientKind::Rule), rule(function) {}

    GradientKind kind;
    Rule rule;
  };

  /// Everything about an operator but its kernels, which add_kernel supplies.
  struct Declaration {
    /// With a namespace, as in "mine::swish".
    std::string name = {};
    std::vector<std::string> arguments = {};
    OpTraits traits = {};
    /// Checks the arguments and describes the outputs. The dispatcher opens its errors with the name.
    detail::Callback<typename Results::Spec(Args...)> shape = {};
    /// The same result from simpler operators. It runs wherever there is no kernel.
    detail::Callback<Result(Args...)> reference = {};
    Gradient gradient = GradientKind::Undeclared;
    /// For the profiler: the floating-point operations of a call that has succeeded. A multiply-add is two.
    detail::Callback<double(Args...)> flops = {};
  };

  /// A handle to be declared later.
  constexpr Op() = default;
  explicit Op(const Declaration& declaration) { declare(declaration); }

  /// A handle to an operator that is already declared, such as "tenon::conv2d", to call it or to give it a
  /// kernel. If its signature is not this one, the error says what it is.
  static Op find(std::string_view name) {
    Op handle;
    handle.op_ = &detail::find_operator(name, typeid(Result(Args...)));
    return handle;
  }

  /// Enters the operator in the registry. Throws if its name is taken.
  void declare(const Declaration& declaration) {
    op_ = &detail::register_operator({.name = declaration.name,
                                      .arguments = declaration.arguments,
                                      .traits = declaration.traits,
                                      .shape = declaration.shape.erased(),
                                      .reference = declaration.reference.erased(),
                                      .gradient_kind = declaration.gradient.kind,
                                      .gradient = declaration.gradient.rule.erased(),
                                      .flops = declaration.flops.erased(),
                                      .call_boxed = call_boxed,
                                      .signature = &typeid(Result(Args...))},
                                     sizeof...(Args));
  }

  /// Adds the kernel for some dtypes on one type of device. Do so before other threads call the operator.
  const Op& add_kernel(DeviceType device, DtypeSet dtypes, Kernel kernel) const {
    detail::register_kernel(declared(), device, dtypes, kernel.erased());
    return *this;
  }

  /// Gives `vmap` a direct way through the operator, in place of its reference. The rule computes the outputs
  /// of all the examples, in order; they are then reshaped to [batch size, ...]. To leave a call to the
  /// reference, it returns `{}`.
  const Op& add_batch_rule(detail::Callback<Result(const func::Batch&, Args...)> rule) const {
    declared().record().batch_rule = rule.erased();
    return *this;
  }

  /// Gives `jvp` a direct way through the operator. The rule runs after the kernel, and returns the tangent
  /// of each output, with an undefined tensor for zeros.
  const Op& add_tangent_rule(detail::Callback<Result(const func::Tangents&, Args...)> rule) const {
    declared().record().tangent_rule = rule.erased();
    return *this;
  }

  /// Checks the arguments, runs the kernel or else the reference, and records the call for autograd.
  Result operator()(Args... args) const {
    detail::Outputs outputs;
    detail::invoke(declared(), Call(bind(args...)), outputs);
    return Results::take(outputs);
  }

  /// Writes the result over the first argument, as the operators whose names end in `_` do.
  void in_place(Args... args) const {
    if (detail::invoke_in_place(declared(), Call(bind(args...)))) return;
    [this](const Tensor& self, const auto&... rest) { self.copy_((*this)(self.clone(), rest...)); }(args...);
  }

  /// The registry's entry.
  const Operator& entry() const { return declared(); }

 private:
  Operator& declared() const {
    detail::ensure_builtins();
    TENON_CHECK(op_, "an Op was used before it was declared");
    return *op_;
  }

  static auto bind(const std::remove_reference_t<Args>&... args) {
    return [&](auto function, auto&... leading) { return function(leading..., args...); };
  }
  using Call = detail::TypedCall<decltype(bind(std::declval<Args>()...)), Result, Args...>;
  friend Call;

  static std::vector<Tensor> call_boxed(const Operator& op, ArrayRef<Value> values, bool reference) {
    detail::check_argument_count(op, values.size());
    detail::Outputs outputs;
    const auto run = [&](const Call& call) {
      reference ? detail::run_as_reference(op, call, outputs) : detail::invoke(op, call, outputs);
    };
    [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
      run(Call(bind(detail::unbox<std::remove_cvref_t<Args>>(op, values, kPositions)...)));
    }(std::index_sequence_for<Args...>());
    return {outputs.begin(), outputs.end()};
  }

  Operator* op_ = nullptr;
};

}  // namespace tenon

// Custom differentiable functions, whose forward and backward passes are written with
// operators, as in LibTorch.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <vector>

#include "tenon/autograd.h"
#include "tenon/detail/profile_scope.h"
#include "tenon/detail/type_name.h"
#include "tenon/gradient.h"
#include "tenon/transform_rules.h"
#include "tenon/value.h"

namespace tenon {
namespace autograd {

/// LibTorch's other name for a variable_list.
using tensor_list = std::vector<Tensor>;

/// Carries data from a Function's forward to its backward.
class AutogradContext {
 public:
  /// Holds values that are not tensors. A tensor stored here is not freed after the backward pass, and is not
  /// checked for in-place modification.
  std::map<std::string, Value> saved_data;

  /// Saves tensors for backward. Call it in forward; a second call replaces the list.
  void save_for_backward(variable_list tensors) { to_save_ = std::move(tensors); }
  /// Returns the saved tensors. Call it in backward. Throws if one of them has been modified in place since
  /// it was saved, or if an earlier backward pass has freed them.
  variable_list get_saved_variables() const;

  /// Whether tensor input number `input` needs a gradient. The numbering counts only the tensor arguments of
  /// forward, including the tensors inside lists.
  bool needs_input_grad(size_t input) const;

  /// Marks the inputs that forward modified in place. Forward must also return them.
  void mark_dirty(const variable_list& inputs) { dirty_ = inputs; }
  /// Marks the outputs through which no gradient flows.
  void mark_non_differentiable(const variable_list& outputs) { constant_ = outputs; }
  /// With `false`, backward receives an undefined tensor instead of zeros as the
  /// gradient of an unused output.
  void set_materialize_grads(bool on) { materialize_grads_ = on; }

 private:
  friend class detail::FunctionCall;

  variable_list to_save_;
  variable_list dirty_;
  variable_list constant_;
  std::vector<Saved> saved_;
  std::vector<bool> needs_grad_;
  const BackwardPass* pass_ = nullptr;
  std::optional<TensorList> given_;  // the saved tensors, while a transform calls a rule
  bool materialize_grads_ = true;
};

}  // namespace autograd

namespace detail {

/// The part of Function::apply that does not depend on types.
class FunctionCall {
 public:
  using BackwardFunction = autograd::variable_list (*)(autograd::AutogradContext*, autograd::variable_list&);

  FunctionCall(std::string_view name, BackwardFunction backward);

  template <class T>
  void add_argument(const T& argument) {
    if constexpr (std::is_same_v<T, OptionalTensor>) {
      argument.defined() ? add_tensor(argument) : is_tensor_.push_back(false);
    } else if constexpr (std::is_base_of_v<Tensor, T>) {
      add_tensor(argument);
    } else if constexpr (requires { static_cast<const Tensor&>(*argument.begin()); }) {
      for (const Tensor& tensor : argument) add_tensor(tensor);
    } else if constexpr (requires { static_cast<const Tensor&>(argument.value()); }) {
      add_argument(argument ? OptionalTensor(*argument) : OptionalTensor());
    } else {
      is_tensor_.push_back(false);
    }
  }

  autograd::AutogradContext* context() const { return context_.get(); }
  TensorList inputs() const { return inputs_; }
  /// Attaches forward's results to the autograd graph.
  autograd::variable_list finish(const autograd::variable_list& results);

  /// A Function's forward, and the rules for transforms that it has.
  struct Rules {
    std::function<autograd::variable_list()> forward = {};
    std::function<autograd::variable_list(const func::Batch&)> vmap = {};
    BackwardFunction jvp = nullptr;
  };
  /// Inside `vmap` or `jvp`, this takes the place of calling forward and `finish`.
  autograd::variable_list run_transformed(const Rules& rules);

  static autograd::variable_list as_list(const Tensor& result) { return {result}; }
  static autograd::variable_list as_list(autograd::variable_list results) { return results; }

 private:
  static autograd::variable_list by_tensor_input(autograd::variable_list gradients,
                                                 const std::vector<bool>& is_tensor);
  autograd::variable_list transformed_results(const Rules& rules);
  static autograd::variable_list call_rule(BackwardFunction rule, autograd::AutogradContext context,
                                           TensorList saved, TensorList incoming);
  void add_tensor(const Tensor& tensor);
  void check_for_nan(const autograd::variable_list& results) const;
  void check_writes(const autograd::variable_list& results) const;
  Tensor own_handle(const Tensor& result, const autograd::variable_list& earlier) const;
  void save(const autograd::variable_list& results, const autograd::variable_list& outputs);
  Backward make_backward(const autograd::variable_list& results) const;

  BackwardFunction backward_;
  Ref<Node> node_;
  std::shared_ptr<autograd::AutogradContext> context_ = std::make_shared<autograd::AutogradContext>();
  std::vector<bool> is_tensor_;  // for each gradient that backward returns
  autograd::variable_list inputs_;
  std::vector<uint64_t> versions_;
};

}  // namespace detail

namespace autograd {

/// The base class of a custom differentiable function T, which is called as `T::apply(...)`. T defines
/// `static Tensor forward(AutogradContext*, ...)`, which may return a variable_list instead, and `static
/// variable_list backward(AutogradContext*, variable_list grads)`. `backward` returns one gradient for each
/// argument of forward, with an undefined tensor for an argument that has no gradient.
///
/// T may also define the rules `jvp` and `vmap`; see docs/transforms.md.
template <class T>
struct Function {  // NOLINT(bugprone-crtp-constructor-accessibility): it is never constructed
  /// Runs T::forward with recording off, and records T::backward as the gradient function of its results.
  template <class... Args>
  static auto apply(Args&&... args) {
    static_assert(
        requires(AutogradContext* context, variable_list& grads) {
          variable_list(T::backward(context, grads));
        }, "a Function needs `static variable_list backward(AutogradContext*, variable_list grads)`");
    static const auto* const name = new std::string(detail::type_name(typeid(T)));
    using Call = detail::FunctionCall;
    Call call(*name, [](AutogradContext* context, variable_list& grads) -> variable_list {
      return T::backward(context, grads);
    });
    (call.add_argument(args), ...);
    const detail::ProfileScope profile(detail::Activity::Operator, *name, call.inputs());
    const auto forward = [&] { return T::forward(call.context(), std::forward<Args>(args)...); };
    variable_list outputs;
    if (detail::is_transforming()) {
      Call::Rules rules = {.forward = [&] { return Call::as_list(forward()); }};
      if constexpr (requires { &T::vmap; }) {
        rules.vmap = [&](const func::Batch& batch) {
          return Call::as_list(T::vmap(call.context(), batch, args...));
        };
      }
      if constexpr (requires { &T::jvp; }) {
        rules.jvp = [](AutogradContext* context, variable_list& tangents) {
          return Call::as_list(T::jvp(context, tangents));
        };
      }
      outputs = call.run_transformed(rules);
    } else {
      outputs = call.finish([&] {
        const NoGradGuard no_grad;
        return Call::as_list(forward());
      }());
    }
    if constexpr (std::is_convertible_v<decltype(forward()), Tensor>) {
      return Tensor(std::move(outputs[0]));
    } else {
      return outputs;
    }
  }
};

}  // namespace autograd
}  // namespace tenon
